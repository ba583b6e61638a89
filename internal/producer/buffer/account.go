// Package buffer keeps the account behind MaxBufferedBytes and Flush.
package buffer

import "container/list"

// Account counts each message from its acceptance until its callback has
// returned. Freeing its bytes any earlier would let a slow reader of results
// grow memory without bound. An Account is not safe for concurrent use.
type Account struct {
	limit    int
	bytes    int
	messages int
	waiters  list.List // of *Waiter, oldest first
	// groups is oldest first. New messages join the last one.
	groups []*FlushGroup
}

// FlushGroup is the messages that were accepted between one Flush and the next.
type FlushGroup struct {
	pending int
	// delivered is closed when this group and all before it are empty. It is nil
	// while the group still takes messages.
	delivered chan struct{}
}

// NewAccount returns an empty account that is full at limit bytes.
func NewAccount(limit int) Account { return Account{limit: limit, groups: []*FlushGroup{{}}} }

// Bytes returns the cost of the messages in the account.
func (a *Account) Bytes() int { return a.bytes }

// Messages returns their number.
func (a *Account) Messages() int { return a.messages }

// HasRoom reports whether a message of any size may be added. Letting in the one
// that crosses the limit keeps a large message from starving behind small ones.
func (a *Account) HasRoom() bool { return a.bytes < a.limit }

// Add counts a message in, and returns the group to name when it is removed.
func (a *Account) Add(cost int) *FlushGroup {
	group := a.groups[len(a.groups)-1]
	group.pending++
	a.bytes += cost
	a.messages++
	return group
}

// Adjust corrects the cost of a message that has changed since it was added.
func (a *Account) Adjust(delta int) { a.bytes += delta }

// Remove counts out delivered messages of one group.
func (a *Account) Remove(group *FlushGroup, messages, cost int) {
	group.pending -= messages
	a.bytes -= cost
	a.messages -= messages
	a.notify()
}

func (a *Account) notify() {
	for len(a.groups) > 1 && a.groups[0].pending == 0 {
		close(a.groups[0].delivered)
		a.groups = a.groups[1:]
	}
}

// WhenDelivered returns a channel that is closed once all the messages added so
// far have been removed.
func (a *Account) WhenDelivered() <-chan struct{} {
	n := len(a.groups)
	last := a.groups[n-1]
	if last.pending == 0 && n > 1 {
		return a.groups[n-2].delivered
	}
	last.delivered = make(chan struct{})
	a.groups = append(a.groups, &FlushGroup{})
	a.notify()
	return last.delivered
}
