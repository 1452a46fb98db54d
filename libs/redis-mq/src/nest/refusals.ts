import { HttpException, type PipeTransform, ValidationPipe } from '@nestjs/common';
import { InvalidPayloadError, toError } from '../message/errors.js';
import { reasonOf } from '../support/reason.js';

// A guard or pipe that refuses would refuse again, so its message is dead-lettered at once. One
// that merely failed, on a database call for example, is retried like a handler.

/** What a guard's error means for the message. */
export function afterGuard(error: unknown): unknown {
  if (!isRefusal(toError(error))) return error;
  return new InvalidPayloadError('A guard refused the message', describe(error), { cause: error });
}

/** What a pipe's error means for the message. */
export function afterPipe(error: unknown, pipe?: PipeTransform): unknown {
  if (!isRefusal(toError(error)) && !(pipe instanceof ValidationPipe)) return error;
  return new InvalidPayloadError('A pipe refused the payload', describe(error), { cause: error });
}

function isRefusal(error: Error): boolean {
  if (error instanceof HttpException) {
    const status = error.getStatus();
    return status < 500 && status !== 408 && status !== 429;
  }
  // This recognises an RpcException without loading @nestjs/microservices.
  return 'getError' in error;
}

/** The list of faults in an error of `ValidationPipe`. */
export function faultsOf(error: unknown): unknown[] | undefined {
  const response = error instanceof HttpException ? error.getResponse() : undefined;
  const { message } = Object(response) as { message?: unknown };
  return Array.isArray(message) ? message : undefined;
}

function describe(thrown: unknown): string {
  const error = toError(thrown);
  return faultsOf(error)?.map(reasonOf).join('; ') ?? reasonOf(error);
}
