// Package otel tests that the otelsarama wrappers work on saramapipe's producers.
// It is a module of its own, which keeps OpenTelemetry out of users' go.sum.
package otel
