package buffer

import "container/list"

// Waiter is a sender in line for room. Room is handed to it, so that it never wakes
// to find that another has taken it.
type Waiter struct {
	cost  int
	left  func(*FlushGroup, error)
	place *list.Element
}

// Wait puts a message at the end of the line. When it leaves that, left gets what
// [Account.Add] has returned for it, or why it was refused.
func (a *Account) Wait(cost int, left func(*FlushGroup, error)) *Waiter {
	w := &Waiter{cost: cost, left: left}
	w.place = a.waiters.PushBack(w)
	return w
}

// Waiting returns the length of the line.
func (a *Account) Waiting() int { return a.waiters.Len() }

// AdmitWaiters adds as many of the waiting messages as fit, in order.
func (a *Account) AdmitWaiters() {
	for a.Waiting() > 0 && a.HasRoom() {
		w := a.waiters.Front().Value.(*Waiter)
		a.leave(w, a.Add(w.cost), nil)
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
		a.leave(w, nil, cause)
	}
}

func (a *Account) leave(w *Waiter, group *FlushGroup, err error) {
	a.waiters.Remove(w.place)
	w.place = nil
	w.left(group, err)
}
