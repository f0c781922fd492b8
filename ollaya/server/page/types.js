// The shapes of the API's bodies, for the type checker. docs/openapi.json has them in full.

/** @typedef {string | object} Content */
/** @typedef {"choice" | "score" | "noul"} QuestionType */

/**
 * @typedef {object} Question
 * @property {QuestionType} type
 * @property {Content} [instructions]
 * @property {Content[] | Record<string, Content | null>} [criteria]
 */

/** @typedef {Record<string, Question>} Questions */

/**
 * @typedef {object} Answer
 * @property {QuestionType} type
 * @property {string} [choice]
 * @property {number} [noul]
 * @property {Record<string, number>} [probabilities]
 * @property {Record<string, Content>} [legend]
 * @property {"low_confidence" | "out_of_scope" | "unanswerable" | null} [abstain]
 * @property {string} [model]
 */

/**
 * @typedef {object} Decision
 * @property {string} model
 * @property {Record<string, Answer>} answers
 * @property {{model: string, reason: string} | null} routing
 * @property {boolean} state_truncated
 * @property {("mime" | "letters" | "html" | "quoted")[]} [state_cleaned]
 * @property {string} [remote_failure]
 * @property {number} total_duration
 * @property {number} load_duration
 */

/**
 * @typedef {object} StoredModel
 * @property {string} name
 * @property {string} digest
 * @property {number} size
 * @property {{family: string}} details
 * @property {{model: string, url: string | null}} [remote] Where it may send states.
 */
/** @typedef {{name: string, size: number, description: string, int8: string | null}} LibraryModel */
/** @typedef {{status: string, completed?: number, total?: number, warning?: boolean}} Line */

/**
 * @typedef {object} Project
 * @property {string} id
 * @property {string} name
 * @property {string} suffix
 * @property {string} created_at
 * @property {number} rows
 * @property {number} labelled
 * @property {boolean} has_labels
 * @property {string[]} columns
 * @property {string[][]} sample
 * @property {string[]} notes
 * @property {string[]} text_columns
 * @property {string} encoder
 * @property {Questions} questions
 * @property {string | null} model
 * @property {string | null} model_digest
 * @property {boolean} has_new_labels
 * @property {boolean} has_header
 * @property {Record<string, {question: Question, rows: number}>} label_columns
 */

/** @typedef {{id: string, state: Content, guesses: Record<string, string[]>}} Row */

/**
 * @typedef {object} Standing
 * @property {number} labelled
 * @property {Questions} questions
 * @property {Record<string, string[]>} labels
 * @property {Record<string, number[]>} counts
 */

/** @typedef {Standing & {can_undo: boolean}} Labelling */

/**
 * @typedef {object} ListedRow
 * @property {string} id
 * @property {Content} state
 * @property {boolean} has_photo
 * @property {boolean} is_uploaded
 * @property {boolean} skipped
 * @property {Record<string, string>} labels
 * @property {Record<string, {origin: string, time: string}>} given
 * @property {Record<string, {answer: string, still_wrong: boolean}>} doubts
 */

/** @typedef {Standing & {rows: ListedRow[], next: number | null}} RowPage */
/** @typedef {{ids: string[], declined: number}} Group */

/**
 * @typedef {object} Download
 * @property {string} model
 * @property {string} status
 * @property {number} completed
 * @property {number} total
 * @property {string[]} warnings
 * @property {boolean} done
 * @property {{error: string, code: string} | null} failure
 */

/** @typedef {{labels: number, accuracy: number, interval: [number, number]}} Point */

/**
 * @typedef {object} Estimate
 * @property {number} labels
 * @property {number} random_rows
 * @property {number | null} accuracy
 * @property {[number, number] | null} interval
 * @property {boolean} has_settled
 * @property {Point[]} history
 */

/** @typedef {{rows: number, before: number, after: number} | null} Change */

/**
 * @typedef {object} Addition
 * @property {Change} earlier_rows
 * @property {Change} new_rows
 * @property {number} corrected
 * @property {object[]} still_wrong
 */

/**
 * @typedef {object} Taught
 * @property {number} rows
 * @property {string} model
 * @property {Record<string, {rows: number, accuracy: number}>} questions
 * @property {{questions: Record<string, Addition>} | null} added
 * @property {string[]} warnings
 */

/**
 * @typedef {object} QuestionActivity
 * @property {string} id
 * @property {QuestionType} type
 * @property {Record<string, number[]>} answers
 * @property {number[]} unlisted
 * @property {number[]} abstained
 */

/**
 * @typedef {object} ModelActivity
 * @property {string} model
 * @property {number[]} requests
 * @property {number[]} errors
 * @property {(number | null)[]} median_durations
 * @property {number | null} median_duration
 * @property {number | null} p95_duration
 * @property {QuestionActivity[]} questions
 */

/**
 * @typedef {object} KeptState
 * @property {string} id
 * @property {Content} state
 * @property {boolean} has_photo
 * @property {string} kept_at
 * @property {Record<string, Answer>} answers
 * @property {Record<string, string>} labels
 * @property {Record<string, string>} still_wrong
 */

/**
 * @typedef {object} Review
 * @property {boolean} keep
 * @property {number} most_states
 * @property {Questions} questions
 * @property {boolean} can_add
 * @property {string | null} previous
 * @property {KeptState[]} states
 * @property {number} waiting
 * @property {number} corrections
 * @property {string | null} project
 */

/**
 * One of the four screens. It stays in the page while another shows, so nothing typed is lost.
 * @typedef {object} Screen
 * @property {HTMLElement} element
 * @property {(subject: string) => void} show Gets what follows the screen's name in the address.
 */

export {};
