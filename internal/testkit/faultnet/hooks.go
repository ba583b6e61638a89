package faultnet

// RequestHook decides the fate of a request as the link reads it, before its delay.
type RequestHook func(*Request) Verdict

// AnswerHook decides the fate of an answer as the link reads it, before its delay.
type AnswerHook func(*Answer) Verdict

// OnRequest adds a hook that sees every request until remove is called.
//
// A link's hooks run one at a time, so they and Wait's conditions can share
// variables without locks. They must not block, nor call Wait or Close. Each
// hook sees each frame, and the first verdict other than Pass holds.
func (l *Link) OnRequest(hook RequestHook) (remove func()) {
	return register(l, &l.requestHooks, &hook)
}

// OnAnswer is OnRequest for answers.
func (l *Link) OnAnswer(hook AnswerHook) (remove func()) {
	return register(l, &l.answerHooks, &hook)
}

// Verdict is what happens to one frame. The zero value passes it on.
type Verdict struct {
	replace     bool
	replacement []byte
	release     <-chan struct{}
	cut         bool
}

// Pass delivers the frame unchanged.
func Pass() Verdict { return Verdict{} }

// Drop discards the frame and keeps the connection.
func Drop() Verdict { return Replace(nil) }

// Replace delivers wire in the frame's place. It is written as it is, size
// prefix included, so it may be half a frame, several, or nonsense.
func Replace(wire []byte) Verdict { return Verdict{replace: true, replacement: wire} }

// Hold keeps the frame, and those behind it, until release is closed. The link
// goes on reading. A held request reaches the broker even if the client has
// hung up by then.
func Hold(release <-chan struct{}) Verdict { return Verdict{release: release} }

// Cut closes the connection in the frame's place, after those before it.
func Cut() Verdict { return Drop().ThenCut() }

// ThenCut closes the connection once v has been carried out.
func (v Verdict) ThenCut() Verdict {
	v.cut = true
	return v
}

// After carries v out once release is closed, and until then acts like Hold. A
// nil release holds nothing.
func (v Verdict) After(release <-chan struct{}) Verdict {
	v.release = release
	return v
}

func (v Verdict) passes() bool { return !v.replace && !v.cut && v.release == nil }

func (l *Link) hasHooks() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.requestHooks)+len(l.answerHooks) > 0
}

// runHooks shows frame to each hook in list, one of l's.
func runHooks[F *Request | *Answer, H ~func(F) Verdict](l *Link, list *[]*H, frame F) Verdict {
	l.observerMu.Lock()
	defer l.observerMu.Unlock()
	l.mu.Lock()
	hooks := *list
	l.mu.Unlock()

	verdict := Pass()
	for _, hook := range hooks {
		if v := (*hook)(frame); verdict.passes() {
			verdict = v
		}
	}
	return verdict
}
