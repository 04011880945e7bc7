// Package e2e runs the built commands as real processes against real Redis, and
// judges them by what a receiver sees. Its benchmarks give the figures in
// docs/performance.md.
package e2e
