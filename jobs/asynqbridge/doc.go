// Package asynqbridge puts Spillway between asynq programs without changing them.
//
// An [Intake] moves the tasks of an asynq queue into a shaped queue. A [Sender]
// releases shaped jobs into an asynq queue. Use either alone, or both with two
// asynq queues:
//
//	asynq clients → "crm" → Intake → shaped queue → Sender → "crm-shaped" → asynq servers
package asynqbridge
