package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/jobmill/jobmill/modules/work/redact"
)

// retryWith gives a failed job another payload, which "-" takes from stdin.
func (c *change) retryWith(ctx context.Context, text, argument string) error {
	id, err := parseID(text)
	if err != nil {
		return err
	}
	payload := []byte(argument)
	if argument == "-" {
		payload, err = io.ReadAll(io.LimitReader(c.stdin, largestPayload+1))
		if err != nil {
			return fmt.Errorf("read the payload: %w", err)
		}
	}
	if !json.Valid(payload) {
		return errors.New(`the payload is not one JSON value. Mind the shell's quotes: '{"to": "ada"}' or '"text"'`)
	}
	job, err := c.q.Job(ctx, id)
	if err != nil {
		return err
	}
	if c.dropsSecret(job.Payload, payload) {
		return fmt.Errorf(`the new payload has %s where the job has a secret; start from "jobmill jobs show %v --raw"`,
			redact.Placeholder, id)
	}
	if err := c.q.RetryWith(ctx, id, payload); err != nil {
		return err
	}
	c.changed++
	c.taken = append(c.taken, id)
	return nil
}

// dropsSecret reports whether an edited payload seems to have been copied from output in which a secret was masked.
func (c *change) dropsSecret(stored, edited []byte) bool {
	masks := func(payload []byte) int { return bytes.Count(payload, []byte(redact.Placeholder)) }
	return masks(c.secrets.MaskJSON(stored)) > masks(stored) && masks(edited) > masks(stored)
}
