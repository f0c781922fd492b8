"""The settings of a checkpoint's files that Ollaya follows, or that cannot change an answer.

Any other that is set is refused by name, as passing over it could give other answers than its
authors' code does.
"""

import re
from collections.abc import Mapping

from ollaya.store.manifest import BadDocument
from ollaya.util.jsontext import JsonObject


def _any_of(names: str) -> re.Pattern[str]:
    """Return a pattern for these names, in which a star stands for anything."""
    return re.compile("|".join(re.escape(name).replace(r"\*", ".*") for name in names.split()))


_NOTES = (
    "_* *_version version name language languages comment* description license transformers.js_*"
)
_KNOWN = {
    "config.json": _any_of(
        # Read by a family or a head, or fixed by the shapes of the weights.
        "architectures model_type tokenizer_class id2label label2id num_labels problem_type "
        "sentence_transformers sbert_ce_default_activation_function vocab_size type_vocab_size "
        "hidden_size intermediate_size embedding_size num_hidden_layers num_attention_heads dim "
        "hidden_dim n_heads n_layers max_position_embeddings position_embedding_type activation "
        "hidden_act hidden_activation layer_norm_eps norm_eps classifier_activation "
        "classifier_pooling classifier_bias attention_bias mlp_bias norm_bias layer_types "
        "local_attention global_attn_every_n_layers global_rope_theta local_rope_theta "
        "rope_parameters rope_scaling relative_attention relative_attention_num_buckets "
        "max_relative_positions position_buckets position_biased_input share_att_key norm_rel_ebd "
        "pos_att_type conv_kernel_size pooler_* sinusoidal_pos_embds *_token_id *_token_ids "
        # For training, for writing text, or for how transformers runs it.
        "*dropout* initializer_* gradient_checkpointing finetuning_task task_specific_params "
        "directionality tie_* output_* return_dict* use_cache dtype torch_dtype use_bfloat16 "
        "torchscript tf_legacy_loss chunk_size_feed_forward attn_implementation unpad_inputs "
        "deterministic_flash_attn reference_compile repad_logits_with_grad sparse_pred* "
        "decoder_bias legacy max_length min_length num_beam* num_return_sequences temperature "
        f"top_k top_p typical_p *_penalty do_sample early_stopping *_ngram_size {_NOTES}"
    ),
    "tokenizer_config.json": _any_of(
        "tokenizer_class model_input_names model_max_length do_lower_case strip_accents "
        "tokenize_chinese_chars add_prefix_space split_by_punct *_token *_tokens *_tokens_decoder "
        # For slow tokenizers, decoding and padding, or the caller's own choice.
        "do_basic_tokenize sp_model_kwargs vocab_type errors trim_offsets keep_accents legacy "
        "clean_up_tokenization_spaces pad* truncation* max_len* stride full_tokenizer_file "
        "*_file name_or_path backend is_local local_files_only processor_class from_slow use_fast "
        f"unk_id chat_template {_NOTES}"
    ),
    "sentence_bert_config.json": _any_of(
        "max_seq_length do_lower_case transformer_task modality_config module_output_name "
        f"unpad_inputs {_NOTES}"
    ),
    "config_sentence_transformers.json": _any_of(
        "model_type prompts default_prompt_name similarity_fn_name truncate_dim activation_fn "
        f"keep_in_fp32_modules {_NOTES}"
    ),
    "Pooling": _any_of(f"*embedding_dimension pooling_mode* include_prompt {_NOTES}"),
    "Dense": _any_of(
        f"in_features out_features bias activation_function module_*put_name {_NOTES}"
    ),
}


def require_known(kind: str, settings: JsonObject, file: str = "") -> None:
    """Raise for a setting that is switched on, and that is not known for this kind of file."""
    for key, value in settings.items():
        if value and not _KNOWN[kind].fullmatch(key):
            raise BadDocument(
                f"its {file or kind} sets {key[:60]}, which Ollaya does not follow and which may "
                "change the answers; if it does not, import a copy of the folder without it"
            )


def require_only(file: str, settings: Mapping[str, object], **allowed: tuple[object, ...]) -> None:
    """Raise for a setting that has none of its allowed values. One that is left out passes."""
    for key, values in allowed.items():
        if settings.get(key) not in (None, *values):
            raise BadDocument(
                f"its {file} sets {key} to {str(settings[key])[:80]}, which Ollaya does not follow"
            )
