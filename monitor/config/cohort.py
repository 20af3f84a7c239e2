"""The OMOP statin cohort's rules, and the columns that feed the Pooled Cohort Equations."""

from monitor.config.values import Section


class CohortRules(Section):
    pass


class EquationInputs(Section):
    pass
