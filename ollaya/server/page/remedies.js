// The server's errors name remedies for programs and commands. These can be done on the page.

/** @type {[cause: RegExp, wording: string][]} */
const REMEDIES = [
  [
    /^.*?(\S+) takes no images.*/,
    "$1 reads only text. Remove the photo, or download a model for photos under Models, such as smolvlm",
  ],
  [
    /^.*?(\S+) was not taught this question.*/,
    "$1 answers only the questions that it was taught. Use its questions, or pick another model",
  ],
  [
    /^.*?(\S+) is an encoder and answers only choices.*/,
    "$1 answers only choices. Remove the other questions, or pick another model",
  ],
  [
    /^model "(.*?)" not found.*/,
    "$1 is not on this server. Pick another model, or download it under Models",
  ],
  [/; remove a model with `ollaya rm`.*/, ". Remove a model under Models, and try again"],
  [/; free some, or use .*/, ". Unload a model under Models, or download a smaller one"],
  [/; take a smaller model$/, ". Download a smaller model, or this one as int8"],
  [/; run `ollaya verify`.*/, ". Remove the model under Models, and download it again"],
];

/** @param {string} message */
export function forThePage(message) {
  const [cause, wording] = REMEDIES.find(([each]) => each.test(message)) ?? [];
  return cause && wording ? message.replace(cause, wording) : message;
}
