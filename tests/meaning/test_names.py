"""What names mean. The expected values are model-labelled, from the names that each library logs."""

import pytest

from trainboard.domain.meaning.roles import meaning_of, standard_names

LOWER = {
    "mixed in": "val_fpr_at_95_tpr val_loss/dataloader_idx_0 eval_code_loss eval_time_series_mse dice_ce_loss",
    "kinds of name": """eval_wer_ar eval_cer_ar eval_loss_ar val_loss_dice loss_iou error_top1 top5_err
        eval_logloss cross_entropy eval_smape eval_per eval_ter eval_wer_ortho eval_edit_distance
        val_CharErrorRate val_charerrorrate valloss reward_loss eval_ar_wer eval_em_cer eval_wer_per_speaker
        eval_normalized_edit_distance eval_negative_log_likelihood eval_wer_score loss_per_token
        one_minus_accuracy val/1-ssim eval_bits_per_byte EvalStats/avg_loss eval_dice_loss val_jaccard_distance""",
    "transformers and evaluate": """loss eval_loss eval_perplexity eval_mase eval_mse eval_brier_score eval_mae
        eval_mer eval_wil""",
    "TRL": "nll_loss eval_nll_loss loss/value_avg train_value_loss",
    "torchmetrics": """val_WordErrorRate MeanSquaredError MeanAbsolutePercentageError MulticlassCalibrationError
        Perplexity FrechetInceptionDistance BinaryHammingDistance KLDivergence WordInfoLost TranslationEditRate
        EditDistance BinaryHingeLoss MatchErrorRate LogCoshError""",
    "Keras": """val_mean_absolute_error val_root_mean_squared_error val_binary_crossentropy
        sparse_categorical_crossentropy val_kl_divergence val_logcosh val_squared_hinge val_poisson""",
    "Ultralytics": "train/box_loss val/dfl_loss val/seg_loss train/kobj_loss",
    "MMEngine": "loss_cls loss_bbox decode.loss_ce loss_rpn_cls loss_mask d0.loss_iou abs_rel loss_centerness",
    "PaddleOCR": "CTCLoss loss_shrink_maps loss_binary_maps NRTRLoss",
    "NeMo": "val_wer training_batch_wer val_wer_ctc val_eer val_der train_rnnt_loss",
    "Stable-Baselines3": "train/value_loss train/critic_loss",
}
HIGHER = {
    "mixed in": "val_tpr_at_fpr val_error_free_rate eval_100-wer eval_drop_f1 eval_policy_accuracy val_dice_coef",
    "kinds of name": """eval_accuracy_per_class val/map_per_class eval_f1_PER reward_per_episode pass@1
        eval_pass_at_10 eval_word_accuracy one_minus_norm_edit_distance val_one_minus_cer
        eval_error_cases_accuracy eval_negative_f1 eval_f1_negative eval_ar_bleu neg_mean_squared_error
        neg_log_loss eval_top1 val_acc_epoch eval_f1_weighted eval_acc_norm eval_win_rate eval_f1_ter""",
    "transformers and evaluate": """eval_exact_match eval_exact eval_matthews_correlation eval_spearmanr
        eval_pearson eval_rougeLsum eval_rouge1 eval_sacrebleu eval_mean_iou eval_overall_f1 eval_roc_auc
        eval_meteor eval_chrf eval_map_50 eval_mar_100 eval_HasAns_f1 eval_r2 eval_bertscore_f1 eval_sari
        eval_map_small""",
    "TRL": """reward eval_reward eval_rewards/accuracies rewards/margins mean_token_accuracy
        objective/rlhf_reward objective/scores rewards/error_count/mean log_odds_chosen""",
    "torchmetrics": """val_MulticlassAccuracy val_MulticlassF1Score val_multiclassf1score BinaryAUROC
        MulticlassJaccardIndex R2Score BinaryAveragePrecision BLEUScore PeakSignalNoiseRatio
        StructuralSimilarityIndexMeasure PearsonCorrCoef MulticlassCohenKappa RetrievalMRR
        RetrievalNormalizedDCG ExplainedVariance
        val_peaksignalnoiseratio ScaleInvariantSignalDistortionRatio MeanIoU""",
    "Keras": """val_sparse_categorical_accuracy val_top_k_categorical_accuracy val_auc_1 val_mean_io_u
        val_cosine_similarity val_r2_score""",
    "sentence-transformers": """eval_negative_mse eval_spearman_cosine eval_sts-dev_pearson_euclidean
        eval_cosine_ndcg@10 eval_cosine_map@100 eval_cosine_accuracy@1 eval_dev_cosine_mrr@10 eval_cosine_ap
        eval_cosine_mcc""",
    "Ultralytics": "metrics/mAP50-95(B) metrics/precision(M) metrics/accuracy_top1 fitness",
    "MMEngine": """coco/bbox_mAP coco/segm_mAP_75 coco/AR mIoU aAcc mDice accuracy/top1 decode.acc_seg
        icdar/hmean IC15/recog/1-N.E.D bbox/AP50 bbox/APs""",
    "PaddleOCR": "eval_norm_edit_dis EVAL/norm_edit_dis eval_hmean TRAIN/acc",
    "NeMo": "val_acc_micro_top_1 val_sacreBLEU val_sisdr val_pesq",
    "Stable-Baselines3": "eval/mean_reward rollout/ep_rew_mean rollout/success_rate train/explained_variance",
}
NEITHER = {
    "mixed in": "eval_f1_error eval_f1_hair_loss eval_iou_forest_loss eval_non_error_rate eval_reward_hacking_rate",
    "kinds of name": """tokens_per_sec eval_loss_scale eval_score eval_distance loss_weight acc_stderr
        best_acc_epoch acc_minus_cer neg_loss eval_ned eval_ar eval_per_speaker accuracy_drop attention_map
        forward_pass loss/accuracy top1_prob exact_count value""",
    "transformers and evaluate": """eval_gen_len eval_runtime eval_samples_per_second grad_norm learning_rate
        epoch total_flos eval_PER_number eval_brevity_penalty eval_bleu_length_ratio codevector_perplexity""",
    "TRL": """eval_num_tokens eval_entropy eval_rewards/chosen logps/rejected kl reward_std frac_reward_zero_std
        rewards/format/std aux_loss completions/mean_length objective/non_score_reward val/ratio loss/policy_avg
        clip_ratio/high_max""",
    "Keras": "val_true_positives val_false_negatives",
    "sentence-transformers": "eval_cosine_accuracy_threshold eval_cosine_f1_threshold",
    "Ultralytics and MMEngine": "lr/pg0 time data_time memory base_lr",
    "NeMo": "val_wer_num val_wer_denom train_step_timing",
    "Stable-Baselines3": """train/entropy_loss train/policy_gradient_loss train/approx_kl train/actor_loss
        train/ent_coef_loss rollout/ep_len_mean time/fps""",
}


@pytest.mark.parametrize(
    ("expected", "table"), [("min", LOWER), ("max", HIGHER), (None, NEITHER)], ids=["min", "max", "none"]
)
def test_directions(expected, table):
    names = [name for text in table.values() for name in text.split()]
    assert {name: found for name in names if (found := meaning_of(name).direction) != expected} == {}


@pytest.mark.parametrize(
    ("name", "role", "standard"),
    [
        ("val/loss", "validation", "eval_loss"),
        ("Loss/valid", "validation", "eval_loss"),
        ("val_CharErrorRate", "validation", "eval_cer"),
        ("dev/WER", "validation", "eval_wer"),
        ("valLoss", "validation", "eval_loss"),
        ("EvalStats/avg_loss", "validation", "eval_loss"),
        ("eval_validation_cer", "validation", "eval_cer"),
        ("eval_iam_cer", "validation", "eval_iam_cer"),
        ("metrics/mAP50-95(B)", "validation", "eval_mAP50-95(B)"),
        ("eval/mean_reward", "validation", "eval_reward"),
        ("eval_train_cer", "train", "eval_train_cer"),
        ("eval_test_cer", "test", "test_cer"),
        ("test/acc_epoch", "test", "test_acc"),
        ("TrainIterStats/loss", "train", "loss"),
        ("train_loss_step", "train", "loss"),
        ("rollout/ep_rew_mean", "train", "reward"),
        ("loss_1", "train", "loss_1"),
        ("train/lr", "rate", "learning_rate"),
        ("lr-AdamW", "rate", "learning_rate"),
        ("eval_runtime", "timing", "eval_runtime"),
        ("tokens_per_sec", "timing", "tokens_per_sec"),
        ("train/grad_norm", "other", "grad_norm"),
        ("val/ratio", "other", "val/ratio"),
        ("num_valid_tokens", "other", "num_valid_tokens"),
        ("epoch", "other", "epoch"),
    ],
)
def test_roles_and_standard_names(name, role, standard):
    assert (meaning_of(name).role, meaning_of(name).standard) == (role, standard)


def test_a_standard_name_goes_to_the_best_fit_and_never_hides_a_logged_one():
    names = ["train/loss_epoch", "train/loss_step", "val/cer", "eval_cer", "val/loss_step", "val/loss_epoch"]
    assert standard_names(names) == {"train/loss_step": "loss", "val/loss_epoch": "eval_loss"}
