"""Sends spans and metrics to an OpenTelemetry collector, if its standard variables name one."""

# ruff: noqa: PLC0415 (the exporters are an optional extra)

import logging
import os

from skill_mcp_server import __version__
from skill_mcp_server.config.settings import APP_NAME

logger = logging.getLogger(__name__)


def export_telemetry() -> None:
    both = os.environ.get("OTEL_EXPORTER_OTLP_ENDPOINT")
    traces = both or os.environ.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
    measurements = both or os.environ.get("OTEL_EXPORTER_OTLP_METRICS_ENDPOINT")
    if not (traces or measurements):
        return
    try:
        from opentelemetry import metrics, trace
        from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.metrics import MeterProvider
        from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
    except ImportError:
        logger.warning("Nothing is exported to OpenTelemetry: install this package with its `otel` extra.")
        return
    resource = Resource.create(
        {"service.name": os.environ.get("OTEL_SERVICE_NAME", APP_NAME), "service.version": __version__}
    )
    if traces:
        provider = TracerProvider(resource=resource)
        provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        trace.set_tracer_provider(provider)
    if measurements:
        metrics.set_meter_provider(MeterProvider([PeriodicExportingMetricReader(OTLPMetricExporter())], resource))
