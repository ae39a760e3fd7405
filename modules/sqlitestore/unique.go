package sqlitestore

import "github.com/jobmill/jobmill/modules/queue"

// holder returns the job that has a unique key, or nil.
func (t *txn) holder(kind, key string) *job { return t.holderIn(t.prefix, kind, key) }

func (t *txn) holderIn(prefix, kind, key string) *job {
	if seq, found := t.number(`SELECT job FROM jobmill_unique WHERE prefix = ? AND key = ? AND kind = ?`, prefix, key, kind); found {
		return t.jobAt(seq)
	}
	return nil
}

// reserveKey gives a key that is free to the row that n will most likely get, which spares a new key its lookup.
func (t *txn) reserveKey(n *queue.NewJob) bool {
	return t.exec(`INSERT OR IGNORE INTO jobmill_unique (prefix, key, kind, job) VALUES (?, ?, ?, ?)`, t.prefix, n.UniqueKey, n.Kind, preferredSeq(n.ID)) > 0
}

// dropKey frees a key if that row has it.
func (t *txn) dropKey(kind, key string, seq int64) {
	t.exec(`DELETE FROM jobmill_unique WHERE prefix = ? AND key = ? AND kind = ? AND job = ?`, t.prefix, key, kind, seq)
}

func (t *txn) takeKey(j *job) {
	t.exec(`REPLACE INTO jobmill_unique (prefix, key, kind, job) VALUES (?, ?, ?, ?)`, j.stream.prefix, j.uniqueKey, j.stream.kind, j.seq)
}

// retakeKey lets a finished job run again, unless an unfinished one has its key by now.
func (t *txn) retakeKey(j *job) error {
	if j.uniqueKey == "" {
		return nil
	}
	if holder := t.holderIn(j.stream.prefix, j.stream.kind, j.uniqueKey); holder != nil && !holder.state.Finished() {
		return &queue.DuplicateError{Holder: holder.id, State: holder.state}
	}
	t.takeKey(j)
	return nil
}

// replace gives a job that has never started the payload and options of n. It keeps its id and its links.
func (t *txn) replace(holder *job, n *queue.NewJob) {
	j := t.newJob(n)
	j.seq, j.id, j.created, j.flags = holder.seq, holder.id, holder.created, j.flags|holder.flags
	switch {
	case holder.state == queue.Waiting:
		t.gate(holder.seq).due, j.state, j.at = j.at, holder.state, holder.at
	case holder.state == queue.Ready && j.state == queue.Ready:
		j.at = holder.at // It keeps its place in line.
	}
	t.leave(holder)
	t.exec(`DELETE FROM jobmill_job WHERE seq = ?`, j.seq)
	t.exec(`DELETE FROM jobmill_payload WHERE job = ?`, j.seq)
	t.insertRow(&j)
	t.exec(`UPDATE jobmill_job SET moved = ? WHERE seq = ?`, t.now, j.seq)
	t.relist(&j)
	*holder = j
}
