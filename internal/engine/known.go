package engine

// adoptKnown gives a new topic the leaders that the caller has fetched already.
func (e *Engine[M]) adoptKnown(t *topic[M]) {
	if e.opts.KnownTopic != nil {
		known := e.opts.KnownTopic(t.name)
		t.id, t.leaders = known.ID, known.Leaders
	}
}
