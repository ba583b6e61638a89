// Package flow decides when a connection sends its next request, and how many
// connections a broker gets. It sees only numbers: no partition, batch or error.
//
// A round trip has two parts. Requests overlap on the path, however long that is and
// however much it varies. They take turns for the service time, at the broker or on a
// narrow link. Only the second part can make our own sending slow us down, so it is measured
// (service.go), and a request leaves so as to arrive when those before it are done.
//
// Sarama keeps one batch in flight for each partition, and Net.MaxOpenRequests
// requests. What it would send now is not held for any price. Whatever goes beyond
// that has to pass these limits:
//
//   - The link, for every request: the bytes in flight stay within what the
//     measured delivery rate clears soon (link.go).
//   - The service time, for requests without a full batch.
//   - The price of a request, for the same: a gap that shrinks as more records wait.
//   - The price of a batch: a gap between one partition's batches, which keeps the
//     log small (batchprice.go).
//
// [Pacer.CanSend] joins them, and params.go has every number.
package flow
