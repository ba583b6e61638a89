// Package ordering keeps one partition's batches in order and free of duplicates, and says
// what became of each. It knows nothing of connections, retry counts or pacing, does no I/O
// and reads no clock.
//
// # Results
//
// A broker without state for a producer takes any sequence, and it can lose that state between
// any two batches. So an acknowledgement says nothing of the batches before it, and no
// arithmetic on offsets can: another writer may have filled them.
//
// A batch is unacked from its first attempt until its result. It is maybe written once an attempt
// went unanswered or drew an error that can follow the append, and stays so until its result.
//
//  1. A batch succeeds in two ways only: the broker answers it with no error, or a read finds
//     its header in the log. DUPLICATE_SEQUENCE_NUMBER is neither. Where a read does not show
//     that enough replicas have a batch, it counts only for one before an acknowledged batch.
//  2. A broker recognises a resend among a producer's last five batches. So a stream keeps to
//     five, counted from the oldest unacked one, unless the log can be read.
//  3. Where the log can be read, it is read before a maybe-written batch is resent. Not finding
//     a batch settles nothing, since a request may land later.
//  4. A success fails the unacked batches before it, because a resend would land after it. It
//     waits for a read of those first, and for another attempt of those that the broker had
//     appended and was replicating.
//  5. A maybe-written batch gets no new sequence under [Idempotent], and in no mode is it resent
//     without one.
//
// # Sending
//
//  6. New batches go one at a time until one is acknowledged, which shows that the broker has
//     state: at the start, and after any error, new connection, leader, producer ID or log, or a
//     long silence. The last sequence before the wrap goes alone too. The state outlasts a
//     transaction and its epoch. But some brokers do not check a transaction's first batch, so
//     that goes alone once step 4 has failed a batch of the stream.
//  7. After a failure the stream drains, and runs a resend pass: on one connection, every unacked
//     batch again, unchanged and in order, and nothing new. The oldest goes alone. Any error but a
//     refusal of the sequence voids the pass. New batches follow one that has had only successes.
//  8. OUT_OF_ORDER_SEQUENCE_NUMBER settles nothing: it is a gap, or a duplicate that the broker
//     has forgotten.
//  9. A batch that the caller gives up fails alone. The others keep their sequences while any of
//     them is maybe written.
//  10. The epoch ends after a whole pass of OUT_OF_ORDER_SEQUENCE_NUMBER from a leader that fresh
//     metadata confirms, when the broker refuses the producer ID or epoch, or when a pass would
//     only run into a batch that was given up, or into a topic that was created again. The unacked
//     batches then get new sequences.
//  11. A batch that is refused for its records, and is not maybe written, is withdrawn: no pass
//     sends it, and the caller may change it. Once it is first in line and nothing behind it is
//     maybe written, the sequences are rewound to its start. No batch under them is in the log or
//     on its way there, since every attempt has been refused.
//
// # New sequences
//
// Without [Idempotent], a maybe-written batch gets a new sequence after a refused pass, where
// sarama would resend it too. If any batch of the pass were written, the last such would be the
// producer's latest, which every broker recognises. That argument has holes, and in each the
// batch fails instead:
//
//   - A maybe-written batch was given up, and nothing later has succeeded. It may be the
//     producer's latest, or may yet arrive and fill the gap.
//   - The broker refused the producer ID or epoch, and so compared no sequences. A move to
//     another cluster is no such hole, since its log cannot have the batch.
//   - The broker says DUPLICATE_SEQUENCE_NUMBER, and so recognises no resend.
//   - A read has seen one of the batches, so the pass has left some out.
//   - The leader that refused the pass is older than one that we have heard of.
//   - The batch has the last sequence before the wrap. A broker that compares plain numbers
//     finds it too high once it has written it.
package ordering
