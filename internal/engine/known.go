package engine

// adoptKnown gives a new topic the leaders that the caller has fetched already.
func (e *Engine[M]) adoptKnown(t *topic[M]) {
	if e.opts.KnownTopic != nil {
		known := e.opts.KnownTopic(t.name)
		t.id, t.leaders = known.ID, known.Leaders
	}
}

// FirstPartition returns the partition that was used first. There must be one.
func (e *Engine[M]) FirstPartition() (topic string, index int32) {
	return e.partitions[0].topic.name, e.partitions[0].index
}
