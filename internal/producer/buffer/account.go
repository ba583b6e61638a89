// Package buffer keeps the account behind MaxBufferedBytes and Flush.
package buffer

import (
	"container/list"
	"sync/atomic"
)

// Account counts each message from its acceptance until its callback has
// returned. Freeing its bytes any earlier would let a slow reader of results
// grow memory without bound. Only [Account.AddOnCredit] is safe for concurrent use.
type Account struct {
	limit    int
	bytes    int
	messages int
	waiters  list.List // of *Waiter, oldest first
	// open is the group that new messages join. Of the counts here and there, none has what was added on its credit.
	open atomic.Pointer[FlushGroup]
}

// NewAccount returns an empty account that is full at limit bytes.
func NewAccount(limit int) *Account {
	a := &Account{limit: limit}
	a.open.Store(new(FlushGroup))
	return a
}

// Bytes returns the cost of the messages in the account.
func (a *Account) Bytes() int {
	_, bytes := a.open.Load().credit.used()
	return max(a.bytes+bytes, 0) // Room can be freed ahead of a removal.
}

// Messages returns their number.
func (a *Account) Messages() int {
	messages, _ := a.open.Load().credit.used()
	return a.messages + messages
}

// HasRoom reports whether a message of any size may be added. Letting in the one
// that crosses the limit keeps a large message from starving behind small ones.
func (a *Account) HasRoom() bool { return a.Bytes() < a.limit }

// Add counts a message in, and returns the group to name when it is removed.
func (a *Account) Add(cost int) *FlushGroup {
	a.RevokeCredit()
	return a.count(1, cost)
}

func (a *Account) count(messages, cost int) *FlushGroup {
	group := a.open.Load()
	group.pending += messages
	a.bytes += cost
	a.messages += messages
	return group
}

// AddOnCredit is Add for a sender who holds no lock. It returns nil if there is too little credit.
func (a *Account) AddOnCredit(cost int) *FlushGroup {
	if group := a.open.Load(); group.credit.take(cost) {
		return group
	}
	return nil
}

// GrantCredit offers the room that is left to AddOnCredit. It follows an Add, with nobody in line.
func (a *Account) GrantCredit() { a.open.Load().credit.grant(a.limit - a.bytes) }

// RevokeCredit has AddOnCredit fail until the next grant.
func (a *Account) RevokeCredit() { a.count(a.open.Load().credit.revoke()) }

// Adjust corrects the cost of a message that has changed since it was added.
func (a *Account) Adjust(delta int) {
	a.RevokeCredit()
	a.bytes += delta
}

// Remove counts out delivered messages of one group.
func (a *Account) Remove(group *FlushGroup, messages, cost int) {
	group.pending -= messages
	a.bytes -= cost
	a.messages -= messages
	group.endIfEmpty()
}

// Flush returns the latest group of the messages that are in the account now, or nil without any.
func (a *Account) Flush() *FlushGroup {
	a.RevokeCredit()
	last := a.open.Load()
	if last.pending == 0 {
		return last.earlier
	}
	last.delivered, last.later = make(chan struct{}), &FlushGroup{earlier: last}
	a.open.Store(last.later)
	return last
}
