// Package ordering keeps one partition's batches in order and free of
// duplicates, however many of them are in flight. It knows nothing of
// connections, retry counts or pacing, does no I/O and reads no clock.
//
// # The rule
//
// A broker recognises a resent batch only among a producer's last five, and
// after a restart only the last. But it appends a producer's sequence numbers
// without gaps, so an acknowledged batch proves every batch before it.
//
// A batch is unacked from its first attempt until its result. It is maybe
// written once any attempt went unanswered or drew an error that can follow the
// append, and stays so until it has its result or a new sequence.
//
//  1. New batches go one at a time until one is acknowledged: at the start, and
//     after any error, new connection, leader, epoch, log or transaction, or a long
//     silence. A broker without state for the producer accepts any sequence; this
//     makes sure that it has state. The last sequence before the wrap goes alone too.
//  2. After a failure the stream drains, and runs a resend pass: on one
//     connection, every unacked batch again, unchanged and in order, and nothing
//     new. The oldest goes alone. Any error but OUT_OF_ORDER_SEQUENCE_NUMBER voids
//     the pass. Passes repeat while a batch is unacked. One that has drawn only
//     successes has done the work of step 1, and new batches follow its last resend.
//  3. OUT_OF_ORDER_SEQUENCE_NUMBER settles nothing: it is a gap, or a duplicate
//     that the broker has forgotten. DUPLICATE_SEQUENCE_NUMBER is a success only
//     for a maybe-written batch whose sequences no other batch has had, and that is
//     not behind a gap. Otherwise the broker counts batches that it refuses: the epoch
//     ends, and neither that code nor step 7 is relied on again.
//  4. A success settles every earlier batch. They are written if all are maybe
//     written, the offsets since the last acknowledgement leave room for them, and
//     the stream has never sent old timestamps. Otherwise they fail, and are never
//     resent.
//  5. A batch that the caller gives up fails alone; the others keep their
//     sequences while any of them is maybe written. Otherwise a pass has nothing to
//     find out, and the gap is closed at once: by step 7, or by step 6 if the batch
//     that failed is maybe written.
//  6. The epoch is bumped only after a whole pass of
//     OUT_OF_ORDER_SEQUENCE_NUMBER from a leader that fresh metadata confirms, or
//     when the broker refuses the producer ID or epoch, or as step 5 says. The unacked
//     batches then get new sequences, except for those that the proof below does not
//     cover.
//  7. A batch that is refused for its records or its size, and is not maybe
//     written, is withdrawn: no pass sends it, and the caller may change it. If the
//     stream has drained with that batch first in line and nothing behind it maybe
//     written, the sequences are rewound to its start, and all go as new batches.
//     That needs no probe unless something else has happened too. Otherwise it waits
//     for step 6, which follows at once if there is nothing else to resend.
//
// # The proof
//
// After step 1 the broker has state, so the written batches are a prefix of the
// unacked ones. If the prefix is not empty, its last batch is the producer's
// latest, which every broker recognises: the pass gets a success for it, and
// step 4 settles the rest. If the prefix is empty, the oldest batch is next in
// sequence, and is appended. So a pass without a success shows that none of its
// batches is written, and new sequences cannot duplicate one.
//
// That argument has four holes, and in each a maybe-written batch fails instead
// of getting a new sequence:
//
//   - A maybe-written batch was given up, and nothing later was acknowledged. It
//     may be the producer's latest, or may yet arrive and fill the gap.
//   - The broker refused the producer ID or epoch, and so compared no sequences.
//   - The leader that refused the pass is older than one that we have heard of.
//   - The batch has the last sequence before the wrap. A broker that compares plain
//     numbers finds it too high once it has written it.
//
// Step 7 gives sequences to other records, which a broker would acknowledge and
// drop if it had a batch under them. It has none, and will get none: every attempt
// from the gap on has been answered with a refusal.
//
// The conditions of step 4 guard against a broker that took the proving batch
// only because it had forgotten the producer. It ages that state by record
// timestamps, so a stream that has sent old ones trusts no proof, and keeps to
// the five batches that a broker recognises by itself.
package ordering
