# A second --config after otel-collector.yaml, for when otel-traj is the only destination.
#
# An overlay cannot remove a pipeline, so the backend's listen where nothing sends. Metrics go to otel-traj, which
# discards them, so that an application which exports all signals sees no errors.
receivers:
  otlp/unused:
    protocols:
      http:
        endpoint: 127.0.0.1:0

service:
  pipelines:
    traces:
      exporters: [otlp_http/otel_traj]
    logs:
      exporters: [otlp_http/otel_traj]
    traces/backend:
      receivers: [otlp/unused]
    logs/backend:
      receivers: [otlp/unused]
    metrics/backend:
      exporters: [otlp_http/otel_traj]
