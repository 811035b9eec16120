import { type Reason, type StatusName, toLakegateError } from "../../../../lib/errors.ts";

/** A refusal in the protocol's own terms. Clients choose their exception by the status and the type. */
export class RestError extends Error {
  readonly code: number;
  readonly type: string;

  constructor(code: number, type: string, message: string) {
    super(message);
    this.code = code;
    this.type = type;
  }
}

// The messages start as those of Iceberg's own catalogs do, since some clients look at them.

export function noSuchTable(name: string): RestError {
  return new RestError(404, "NoSuchTableException", `Table does not exist: ${name}`);
}

export function tableExists(name: string): RestError {
  return new RestError(409, "AlreadyExistsException", `Table already exists: ${name}`);
}

type Kind = readonly [code: number, type: string];

const BAD_REQUEST: Kind = [400, "BadRequestException"];
const SERVER_ERROR: Kind = [500, "InternalServerError"];

const BY_REASON: Partial<Record<Reason, Kind>> = {
  OUTCOME_UNKNOWN: [500, "CommitStateUnknownException"],
  NAMESPACE_NOT_FOUND: [404, "NoSuchNamespaceException"],
  NAMESPACE_NOT_EMPTY: [409, "NamespaceNotEmptyException"],
  QUEUE_FULL: [429, "TooManyRequestsException"],
  TABLE_REPLACED: [404, "NoSuchTableException"],
};

/** A 409 or a 400 tells a client that its commit can never land, and that it may delete the files. */
const BY_STATUS: Record<StatusName, Kind> = {
  ABORTED: [409, "CommitFailedException"],
  ALREADY_EXISTS: [409, "AlreadyExistsException"],
  CANCELLED: SERVER_ERROR,
  DATA_LOSS: SERVER_ERROR,
  DEADLINE_EXCEEDED: SERVER_ERROR,
  FAILED_PRECONDITION: BAD_REQUEST,
  INTERNAL: SERVER_ERROR,
  INVALID_ARGUMENT: BAD_REQUEST,
  NOT_FOUND: [404, "NoSuchTableException"],
  PERMISSION_DENIED: [403, "ForbiddenException"],
  RESOURCE_EXHAUSTED: BAD_REQUEST,
  UNAUTHENTICATED: [401, "NotAuthorizedException"],
  UNAVAILABLE: [503, "ServiceUnavailableException"],
};

export function toRestError(thrown: unknown): RestError {
  if (thrown instanceof RestError) return thrown;
  const {
    code,
    statusCode = 500,
    message,
  } = Object(thrown) as { code?: unknown; statusCode?: number; message: string };
  // Fastify's own refusals, such as of a body that is too large.
  if (String(code).startsWith("FST_") && statusCode < 500)
    return new RestError(statusCode, BAD_REQUEST[1], message);
  const error = toLakegateError(thrown);
  const [status, type] = BY_REASON[error.reason] ?? BY_STATUS[error.status];
  return new RestError(
    status,
    type,
    error.reason === "CONCURRENT_TRANSACTION" || error.metadata.namespace !== undefined
      ? error.detail
      : error.message,
  );
}

export function errorBody({ message, type, code }: RestError): string {
  return JSON.stringify({ error: { message, type, code } });
}
