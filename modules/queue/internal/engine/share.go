package engine

import (
	"context"
	"errors"
	"time"

	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/queue/internal/rules"
)

// Share is one caller's part in a commit that it shares with others. The steps and signals of flows are stored so.
type Share struct {
	Rule  Rule
	Known *driver.Job // A row that the rule needs, as it was last seen. It saves a read if it is still true.
	Bytes int         // About how much the rule writes.
	// Then, if set, looks at the unit after every rule has run. Only its last call counts.
	Then func(*rules.Unit)

	refusal, err error
	cause        string // Set if the commit left notes.
}

// Commit stores what a rule decides in the next group commit, and returns the rule's error or the store's.
func (e *Engine) Commit(ctx context.Context, share *Share) error {
	if err := e.shares.Do(ctx, share); err != nil {
		return err
	}
	if errors.Is(share.err, driver.ErrLocked) { // It waits by itself, so that it holds up no other caller.
		_ = e.commitShares(ctx, []*Share{share}, e.commitPatiently) // The share has the error too.
	}
	if share.cause != "" {
		e.applyOwnNotes(ctx, &decision{cause: share.cause, noted: true})
	}
	if share.err != nil {
		return share.err
	}
	return share.refusal
}

func (e *Engine) flushShares(ctx context.Context, shares []*Share) (handled int) {
	shares = e.gatherStarting(shares)
	for bytes := 0; handled < min(len(shares), batchSize) && bytes < exchangeBytes; handled++ {
		bytes += shares[handled].Bytes
	}
	began := time.Now()
	e.commitOrHalve(ctx, shares[:handled])
	e.away.count(shares[:handled])
	e.latestShared.Store(&SharedCommit{Shares: handled, Began: began, Took: time.Since(began)})
	return handled
}

// commitOrHalve commits some shares together. If the fault for a failure may lie with one of them, it halves the group.
func (e *Engine) commitOrHalve(ctx context.Context, shares []*Share) {
	err := e.commitShares(ctx, shares, e.commit)
	if len(shares) > 1 && err != nil && (!Transient(err) || errors.Is(err, driver.ErrLocked)) {
		e.commitOrHalve(ctx, shares[:len(shares)/2])
		e.commitOrHalve(ctx, shares[len(shares)/2:])
	}
}

func (e *Engine) commitShares(ctx context.Context, shares []*Share, commit func(context.Context, *decision) error) error {
	leftOut := map[*Share]bool{} // Those that were refused after they had made edits.
	d := &decision{known: rules.NewSnapshot(len(shares)), jobs: len(shares), assumeNew: true, rule: func(u *rules.Unit) error {
		for _, share := range shares {
			if leftOut[share] {
				continue
			}
			before := u.Edits()
			share.refusal = share.Rule(u)
			if share.refusal != nil && u.Edits() != before && u.Wants() == nil {
				leftOut[share] = true
				return errRunAgain
			}
		}
		for _, share := range shares {
			if share.refusal == nil && share.Then != nil {
				share.Then(u)
			}
		}
		return nil
	}}
	for _, share := range shares {
		if share.Known != nil {
			d.known.AddJob(share.Known)
		}
	}
	err := commit(ctx, d)
	for _, share := range shares {
		share.err = err
		if d.noted {
			share.cause = d.cause
		}
	}
	return err
}

// CommitIn writes what a rule decides into a transaction. Its notes are left to upkeep.
func (e *Engine) CommitIn(ctx context.Context, tables driver.Tables, rule Rule) error {
	_, err := e.inside(ctx, tables, &decision{rule: rule})
	return err
}

// Insist repeats a transaction through transient errors, for up to [CallTimeout] after the first.
func Insist(ctx context.Context, transact func() error) error {
	var giveUp time.Time
	for failures := 1; ; failures++ {
		err := transact()
		if failures == 1 {
			giveUp = time.Now().Add(CallTimeout)
		}
		if !Transient(err) || time.Now().After(giveUp) {
			return err
		}
		if err := pause(ctx, RetryDelay(failures), err); err != nil {
			return err
		}
	}
}
