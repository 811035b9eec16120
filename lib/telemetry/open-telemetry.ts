import { context, propagation, ROOT_CONTEXT, SpanKind, SpanStatusCode, trace } from "@opentelemetry/api";
import { core, NodeSDK, resources } from "@opentelemetry/sdk-node";
import { LakegateError, toLakegateError } from "../errors.ts";
import type { Tracing } from "./tracing.ts";

const KINDS = {
  server: SpanKind.SERVER,
  client: SpanKind.CLIENT,
  producer: SpanKind.PRODUCER,
  consumer: SpanKind.CONSUMER,
  internal: SpanKind.INTERNAL,
} as const;

/** Exports spans over OTLP. The SDK is global, so a process does this once. */
export function startTracing(endpoint: string, serviceName: string): Tracing {
  if (!/^https?:\/\//.test(endpoint) || !URL.canParse(endpoint)) {
    throw new LakegateError("BAD_REQUEST", "--otlp-endpoint is not a URL such as http://127.0.0.1:4318");
  }
  // The SDK builds its exporter from the standard variables, which also choose protocol, headers and sampling.
  process.env.OTEL_EXPORTER_OTLP_ENDPOINT = endpoint;
  const sdk = new NodeSDK({
    serviceName: process.env.OTEL_SERVICE_NAME || serviceName,
    // The process detector is left out, since it records the command line, where a password may be.
    resourceDetectors: [resources.envDetector, resources.hostDetector],
    textMapPropagator: new core.W3CTraceContextPropagator(),
    metricReaders: [],
    logRecordProcessors: [],
  });
  sdk.start();
  const tracer = trace.getTracer("lakegate");

  return {
    span(name, { kind, attributes, parent }, work) {
      const within = parent ? propagation.extract(ROOT_CONTEXT, parent) : context.active();
      return tracer.startActiveSpan(name, { kind: KINDS[kind], attributes }, within, async (span) => {
        try {
          return await work();
        } catch (error) {
          const { reason } = toLakegateError(error);
          span.setAttribute("error.type", reason).setStatus({ code: SpanStatusCode.ERROR, message: reason });
          throw error;
        } finally {
          span.end();
        }
      });
    },
    annotate: (attributes) => void trace.getActiveSpan()?.setAttributes(attributes),
    carrier() {
      const carrier = {};
      propagation.inject(context.active(), carrier);
      return carrier;
    },
    logFields() {
      const ids = trace.getActiveSpan()?.spanContext();
      return ids ? { trace_id: ids.traceId, span_id: ids.spanId } : {};
    },
    // A collector that is down is no reason to fail a shutdown.
    close: () => sdk.shutdown().catch(() => {}),
  };
}
