"""Prometheus metrics, built afresh from stored results. What has no value is not exported."""

from collections.abc import Iterable
from dataclasses import dataclass

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from monitor.metrics.catalog import HELP, PREFIX
from monitor.metrics.samples import Sample, of_pack, of_results, of_state

__all__ = ["Sample", "exposition", "of_pack", "of_results", "of_state"]


@dataclass
class _Families:
    families: Iterable[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.families


def exposition(samples: Iterable[Sample]) -> bytes:
    """Prometheus's text format."""
    families: dict[str, Metric] = {}
    for name, value, labels in samples:
        if value is None:
            continue
        if name not in families:
            kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
            families[name] = kind(PREFIX + name, HELP[name])
        families[name].add_sample(PREFIX + name, dict(labels), value)
    return generate_latest(_Families(families.values()))
