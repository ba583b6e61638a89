package engine

import "slices"

// This file is recovery by proof. A broker recognises a resent batch only
// among a producer's last five, but it appends sequences without gaps, so an
// acknowledged batch proves every batch before it. docs/guarantees.md has the
// rule and its argument.

// answered applies the outcome of one attempt. A partition's outcomes arrive in
// the order of its attempts.
func (p *Partition[M]) answered(b *batch[M], answer PartitionResponse, v verdict) {
	p.outstanding--
	b.lane = nil
	if !p.numbers.active && v.isAboutNumbers() || v.action == divide && p.engine.opts.Transactional {
		v = verdict{action: reject}
	}
	if p.numbers.active && p.engine.opts.Sequencing == SequenceIfPossible && isAboutNumbering(answer.Code) {
		p.refusesNumbers, p.engine.numbersRefused, v.action = true, true, fence
	}
	if p.waitsForCoordinator(b, answer.Code) {
		v.action = wait
	}
	if v.maybeWritten {
		b.doubtful = true
	}
	if v.action != outOfOrder || b.cause == nil {
		b.cause = answer.Err
	}

	switch v.action {
	case accept:
		p.acknowledge(b, answer)
	case outOfOrder:
		p.refusedAsOutOfOrder()
	case fence:
		p.numbers.fenced = true
		p.interrupt()
	case retry:
		p.interrupt()
		p.charge(b, v.lookup)
	case wait:
		p.interrupt()
		p.setBack(answer.Err, lookupNever)
	case divide:
		p.interrupt()
		p.divide(b, answer)
	case reject:
		p.interrupt()
		if !b.finished() {
			p.fail(b, answer.Err)
		}
	}
	p.advance()
}

// interrupt stops the stream or voids the round.
func (p *Partition[M]) interrupt() { p.phase = draining }

func (p *Partition[M]) acknowledge(b *batch[M], answer PartitionResponse) {
	if p.numbers.active {
		p.settleBefore(b, answer.Offset)
		p.numbers.acknowledge(b.end(), int64(b.count), answer.Offset)
	}
	if !b.finished() {
		appendTime := answer.AppendTime
		if b.doubtful && appendTime == b.maxTimestamp {
			// A broker that recognises a resend echoes our own timestamp.
			appendTime = -1
		}
		p.succeed(b, answer.Offset, appendTime)
	}
	p.progressed()

	p.roundRefused = false
	switch {
	case p.phase == resendingOldest:
		p.phase = resendingRest
	case p.phase == probing && p.numbers.active:
		p.phase = streaming
	}
}

// refusedAsOutOfOrder settles nothing and costs no retry: the batch stands
// behind a gap, or it is a duplicate that the broker no longer recognises.
func (p *Partition[M]) refusedAsOutOfOrder() {
	switch p.phase {
	case resendingOldest:
		p.phase = resendingRest
	case probing, streaming:
		p.interrupt()
	case resendingRest, draining, confirming:
	}
}

// settleBefore resolves the batches that precede proof, which is in the log at
// offset. They are there too, unless the broker took proof because it had
// forgotten us. Then they must fail: a resend would land after proof.
func (p *Partition[M]) settleBefore(proof *batch[M], offset int64) {
	n := 0
	for n < len(p.unresolved) && p.unresolved[n].sequence < proof.sequence {
		n++
	}
	if n == 0 {
		return
	}
	earlier := slices.Clone(p.unresolved[:n])
	anchor := p.numbers.anchor
	spare := (offset - anchor.offset) - (proof.sequence - anchor.sequence)

	allDoubtful := !slices.ContainsFunc(earlier, func(b *batch[M]) bool { return !b.doubtful })
	roomInLog := anchor.known && offset >= 0 && spare >= 0
	written := allDoubtful && roomInLog && !p.sentOld
	for _, b := range earlier {
		switch {
		case !written:
			p.fail(b, b.cause)
		case spare == 0:
			p.succeed(b, anchor.offset+b.sequence-anchor.sequence, -1)
		default: // Another writer came in between, we cannot tell where.
			p.succeed(b, -1, -1)
		}
	}
}

// nextPhase moves on once no answer is outstanding.
func (p *Partition[M]) nextPhase() {
	if p.numbers.fenced {
		p.renumber()
	}
	switch {
	case p.phase == probing || p.phase == streaming:
	case len(p.unresolved) == 0:
		p.phase = probing
	case !p.numbers.active:
		p.requeue()
	case p.phase == draining:
		p.beginRound()
	case p.phase != resendingRest || p.nextResend() != nil:
		// The round or its confirmation is still under way.
	case p.roundRefused:
		p.phase = confirming
		p.awaitRefresh()
	default:
		p.beginRound()
	}
}

func (p *Partition[M]) beginRound() {
	p.round++
	p.roundRefused = true
	p.phase = resendingOldest
}

// renumber gives up the present numbers, after the true leader has refused
// every unresolved batch or has disowned the numbers themselves.
//
// A refused round shows that none of its batches is written, since the latest
// written one would have been recognised. That argument fails if a doubtful
// batch was abandoned, which may be that latest one or may yet fill the gap. It
// fails for disowned numbers, and if we have heard of a later leader than the
// one who refused. Then a doubtful batch cannot be sent again.
func (p *Partition[M]) renumber() {
	if p.engine.opts.Transactional {
		p.giveUpNumbers()
		return
	}
	unproven := p.numbers.fenced || p.numbers.abandoned > p.numbers.acknowledged
	deposed := p.route.Epoch >= 0 && p.route.Epoch < p.route.highestEpoch
	for _, b := range slices.Clone(p.unresolved) {
		if b.doubtful && (unproven || deposed) {
			p.fail(b, b.cause)
		}
	}
	if len(p.unresolved) > 0 && p.unresolved[0].sequence == 0 && !p.refusesNumbers {
		// No sound broker refuses the start of a fresh epoch, so another epoch
		// may not help either. Charging for it bounds the loop.
		p.charge(p.unresolved[0], lookupNever)
		p.pauseIfSetBack()
	}
	for _, b := range p.unresolved {
		b.doubtful = false
	}
	p.requeue()
	p.retireNumbers()
}

// requeue makes the unresolved batches new ones again, ahead of all others.
func (p *Partition[M]) requeue() {
	if len(p.unresolved) > 0 {
		p.unsent, p.unresolved = p.batches(), nil
		p.released = true
	}
	p.phase = probing
}
