"""Every metric and its meaning. Risks and shares are fractions; times are Unix timestamps."""

PREFIX = "threshold_monitor_"

# Each of these also has a `_low` and a `_high`.
_WITH_INTERVAL = {
    "learned_threshold": "The learned threshold over the trailing windows.",
    "baseline_threshold": "The learned threshold over the baseline.",
    "threshold_change": "The learned threshold minus that of an earlier period.",
    "practice_change_ratio": "Extra share of patients treated at equal risk, on an earlier period.",
    "threshold_gap": "The learned threshold minus a cut-off.",
    "treatment_chance_ratio": "The fitted chance of treatment at a cut-off.",
    "treatment_jump_ratio": "Extra share treated just above the operating point, on just below.",
    "outcome_jump_ratio": "Extra share with the outcome just above the operating point.",
    "subgroup_threshold": "A subgroup's learned threshold over the trailing windows.",
    "subgroup_difference_ratio": "Extra share treated at equal risk, on the reference level.",
    "performance": "A measure of the score against the latest outcomes, by subgroup and basis.",
}

HELP = {
    **_WITH_INTERVAL,
    **{
        f"{name}_{end}": f"The {end} end of the 95% interval of {PREFIX}{name}; absent if open."
        for name in _WITH_INTERVAL
        for end in ("low", "high")
    },
    "learned_threshold_status": "1, labelled with the learned threshold's status.",
    "treatment_jump_status": "1, labelled with the status of the jump at the operating point.",
    "subgroup_threshold_status": "1, labelled with the status of a subgroup's threshold.",
    "model_info": "1, labelled with the score's scale and the headline's form.",
    "form_provisional": "1 until the baseline has closed and ranked the paper's two forms.",
    "operating_point": "The score at which the model alerts now.",
    "decisions": "Decisions in the current period, rounded.",
    "treated": "Decisions to treat in the current period, rounded.",
    "treated_ratio": "The share treated in the current period.",
    "baseline_treated_ratio": "The share treated in the baseline.",
    "brier_score": "The Brier score of the decision-making equation.",
    "flagged_ratio": "The share of patients at or above a cut-off.",
    "flagged_untreated_ratio": "The share of flagged patients left untreated.",
    "unflagged_treated_ratio": "The share of unflagged patients treated.",
    "outcome_performance": "How well the score predicts matured outcomes as treated, by measure.",
    "performance_info": "1, labelled with the basis to judge the score by.",
    "performance_through_timestamp_seconds": "The end of the last window with outcomes.",
    "subgroup_decisions": "A subgroup's decisions in the current period, rounded.",
    "subgroup_treated_ratio": "The share of a subgroup treated in the current period.",
    "subgroup_levels_omitted": "Subgroup levels past the limit on series, which only reports show.",
    "rejected_rows": "Unusable rows in the last closed window, rounded, by reason.",
    "undated_rows": "Rows of the whole source that fit no window, rounded, by reason.",
    "closed_windows": "Windows whose follow-up is complete.",
    "closed_through_timestamp_seconds": "The end of the last closed window.",
    "data_horizon_timestamp_seconds": "The end of the last day on which the source has decisions.",
    "alert": "1 while an alert of this kind stands, else 0.",
    "alert_acknowledged": "1 if every standing alert of this kind is acknowledged, else 0.",
    "subgroup_alert": "1 while a subgroup's own drift alarm stands, else 0.",
    "state": "1, labelled with the model's state, such as all_clear, not_judged or failing.",
    "detectable_change_ratio": "The least extra share treated that drift would have shown by now.",
    "cannot_judge": "1 for each test that is not running, labelled with why.",
    "silenced_until_timestamp_seconds": "When the silence on the model's alerts ends.",
    "last_cycle_successful": "1 if the model's latest cycle succeeded, 0 if it failed.",
    "last_success_timestamp_seconds": "When the latest successful cycle began.",
    "last_failure_timestamp_seconds": "When the latest failure happened.",
    "cycle_due_timestamp_seconds": "The first scheduled cycle that has not succeeded yet.",
    "cycle_failures_total": "Cycles that have failed.",
    "cycle_duration_seconds": "How long the model's latest cycle took in this daemon.",
    "cycles_total": "Cycles that this daemon has completed, failed ones included.",
    "cycles_running": "Cycles that this daemon is running now.",
    "mail_waiting": "Messages that the mail server has not accepted yet.",
    "mail_waiting_since_timestamp_seconds": "When the oldest waiting message was queued.",
    "mail_failed": "Messages refused for good, with none accepted for that recipient since.",
    "store_up": "1 if the store answers. While it is 0, no stored result is exported.",
    "config_last_reload_successful": "0 if the latest reload was refused, else 1.",
    "build_info": "1, labelled with the version.",
}
