// Package flow decides when a connection sends its next request, and how many
// connections a broker gets. It sees only numbers: no partition, batch or error.
//
// Sarama keeps one batch in flight for each partition, and Net.MaxOpenRequests
// requests. What it would send now is not held for any price. Whatever goes beyond
// that has to pass these limits:
//
//   - The link, for every request: the bytes in flight stay within what the
//     measured delivery rate clears soon (link.go).
//   - The broker, for requests without a full batch: a gap between them that grows
//     when round trips show a queue (congestion.go).
//   - The price of a request, for the same: a gap that shrinks as more records
//     wait (pacer.go).
//   - The price of a batch: a gap between one partition's batches, which keeps the
//     log small (batchprice.go).
//
// [Pacer.CanSend] joins them, and params.go has every number.
package flow
