package buffer

import "container/list"

// Waiter is a sender in line for room. Room is handed to it, so that it never wakes
// to find that another has taken it.
type Waiter struct {
	// Done is closed once it has left the line, with one of Group and Err set.
	Done chan struct{}
	// Group is what [Account.Add] has returned for its message.
	Group *FlushGroup
	Err   error

	cost  int
	place *list.Element
}

// Wait puts a message at the end of the line.
func (a *Account) Wait(cost int) *Waiter {
	w := &Waiter{Done: make(chan struct{}), cost: cost}
	w.place = a.waiters.PushBack(w)
	return w
}

// Waiting returns the length of the line.
func (a *Account) Waiting() int { return a.waiters.Len() }

// AdmitWaiters adds as many of the waiting messages as fit, in order.
func (a *Account) AdmitWaiters() {
	for a.Waiting() > 0 && a.HasRoom() {
		w := a.waiters.Front().Value.(*Waiter)
		w.Group = a.Add(w.cost)
		a.leave(w)
	}
}

// RefuseWaiters empties the line.
func (a *Account) RefuseWaiters(cause error) {
	for a.Waiting() > 0 {
		a.Refuse(a.waiters.Front().Value.(*Waiter), cause)
	}
}

// Refuse takes w out of the line, unless it has left already.
func (a *Account) Refuse(w *Waiter, cause error) {
	if w.place != nil {
		w.Err = cause
		a.leave(w)
	}
}

func (a *Account) leave(w *Waiter) {
	a.waiters.Remove(w.place)
	w.place = nil
	close(w.Done)
}
