"""Writes the files in dashboards/. Grafana's own SDK builds them, so they fit its schema."""

from pathlib import Path

from grafana_foundation_sdk.builders import dashboard, prometheus, stat, timeseries
from grafana_foundation_sdk.builders.common import ReduceDataOptions
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import common
from grafana_foundation_sdk.models import dashboard as model

SOURCE = common.DataSourceRef(type_val="prometheus", uid="prometheus")
WINDOW = "[$__rate_interval]"
NOT_PROBES = 'endpoint!~"/health/.*|/metrics"'
STATES = {"1": ("closed", "green"), "2": ("half-open", "yellow"), "3": ("open", "red")}

Panel = timeseries.Panel | stat.Panel


def plot(title: str, unit: str, lines: dict[str, str]) -> Panel:
    """A plot with a line for each legend and query."""
    panel = timeseries.Panel().title(title).datasource(SOURCE).unit(unit).min(0).span(12).height(8)
    for ref, (legend, query) in zip("ABCD", lines.items(), strict=False):
        panel.with_target(prometheus.Dataquery().ref_id(ref).expr(query).legend_format(legend))
    return panel


def breakers(query: str, legend: str) -> Panel:
    words = {
        value: model.ValueMappingResult(text=text, color=color)
        for value, (text, color) in STATES.items()
    }
    return (
        stat.Panel()
        .title("Breaker state")
        .datasource(SOURCE)
        .span(24)
        .height(5)
        .mappings([model.ValueMap(options=words)])
        .reduce_options(ReduceDataOptions().calcs(["lastNotNull"]))
        .color_mode(common.BigValueColorMode.BACKGROUND)
        .text_mode(common.BigValueTextMode.VALUE_AND_NAME)
        .with_target(prometheus.Dataquery().ref_id("A").expr(query).legend_format(legend).instant())
    )


def tax(environment: str) -> list[Panel]:
    def rate(series: str, labels: str = "", by: str = "") -> str:
        matchers = ", ".join(filter(None, [f'environment="{environment}"', labels]))
        return f"sum by ({by}) (rate(taxapp_{series}{{{matchers}}}{WINDOW}))"

    judged = "circuit_breaker_requests_total"
    failed = rate(judged, 'success="false"')
    durations = rate("http_request_duration_seconds_bucket", NOT_PROBES, "le")
    state = f'max by (name) (taxapp_circuit_breaker_state{{environment="{environment}"}})'
    calls = {
        "successful": rate(judged, 'success="true"'),
        "failed": failed,
        "rejected": rate("circuit_breaker_rejected_total"),
    }
    outcomes = {
        "calculated": rate("tax_calculations_total"),
        "no brackets": rate("tax_service_errors_total"),
    }
    latency = {f"p{p}": f"histogram_quantile(0.{p}, {durations})" for p in (50, 95, 99)}
    return [
        breakers(state, "{{name}}"),
        plot("Calls to the tax API", "reqps", calls),
        plot("Failure percentage", "percent", {"failed": f"100 * {failed} / ({rate(judged)} > 0)"}),
        plot(
            "Requests", "reqps", {"{{status}}": rate("http_requests_total", NOT_PROBES, "status")}
        ),
        plot("Latency", "s", latency),
        plot("Calculations", "ops", outcomes),
    ]


def stack() -> list[Panel]:
    def every(series: str, labels: str = "") -> str:
        return "{" + ", ".join(filter(None, [f'__name__=~".+_{series}"', labels])) + "}"

    def rate(series: str, labels: str = "", by: str = "service") -> str:
        return f"sum by ({by}) (rate({every(series, labels)}{WINDOW}))"

    def by_service(title: str, unit: str, query: str) -> Panel:
        return plot(title, unit, {"{{service}}": query})

    durations = rate("http_request_duration_seconds_bucket", NOT_PROBES, "service, le")
    breaker = "{{service}} → {{name}}"
    refused = rate("circuit_breaker_rejected_total", by="service, name")
    ledger = {"requests": rate("ledger_requests_total"), "commits": rate("ledger_commits_total")}
    return [
        breakers(f"max by (service, name) ({every('circuit_breaker_state')})", breaker),
        by_service("Requests", "reqps", rate("http_requests_total", NOT_PROBES)),
        by_service(
            "Server errors", "reqps", rate("http_requests_total", f'status=~"5..", {NOT_PROBES}')
        ),
        by_service("Latency, p99", "s", f"histogram_quantile(0.99, {durations})"),
        plot("Calls that breakers refused", "reqps", {breaker: refused}),
        by_service("Rate limited", "reqps", rate("http_requests_total", 'status="429"')),
        plot("Ledger", "ops", ledger),
        by_service("Replicas up", "short", "sum by (service) (up)"),
        by_service(
            "Memory", "bytes", f"max by (service) ({every('process_resident_memory_bytes')})"
        ),
    ]


def write(uid: str, title: str, panels: list[Panel]) -> None:
    board = dashboard.Dashboard(title).uid(uid).tags(["breakwater"]).refresh("5s")
    board.time("now-15m", "now")
    for number, panel in enumerate(panels, start=1):
        board.with_panel(panel.id(number))
    text = JSONEncoder(sort_keys=True, indent=1).encode(board.build())
    (Path(__file__).parent / "dashboards" / f"{uid}.json").write_text(text + "\n")


if __name__ == "__main__":
    write("tax-dev", "Tax service (dev)", tax("dev"))
    write("tax-prod", "Tax service (prod)", tax("prod"))
    write("stack", "Breakwater", stack())
