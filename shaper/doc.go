// Package shaper sends work as fast as a provider allows and no faster. What is
// over the limit waits in Redis.
//
// A [Client] puts a [Job] into a queue. A queue stands for one provider account
// and has a [Policy]: a rate, a burst, quotas, and the same for each tenant. Any
// number of [Worker] processes drain it together, by passing its jobs to an
// asynq.Handler at the moment that the policy allows.
//
// # Handlers
//
// What a handler returns decides what becomes of its job:
//
//	nil               done
//	Permanent(err)    dead, until someone retries or deletes it; so is asynq.SkipRetry
//	asynq.RevokeTask  cancelled
//	RetryAt(t)        this job waits until t
//	Throttled(d)      every job waits for d, and then goes slower
//	ErrAccountBroken  every job waits, but for probes, until one succeeds
//	any other error   retried after a growing delay, and dead after the last retry
//
// Delivery is at least once, so pass the job's id to providers that de-duplicate.
//
// asynq.GetTaskID, asynq.GetRetryCount and Task.ResultWriter work only inside
// asynq's own server. Use [JobFromContext] and [SetResult] instead.
package shaper
