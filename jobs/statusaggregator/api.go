package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"net/url"
	"time"

	"github.com/jobmill/jobmill/modules/work/endpoint"
)

const (
	pageTimeout = time.Minute
	maxPageSize = 16 << 20
	maxPages    = 10_000
	maxIDLength = 128
)

type apiConfig struct {
	BaseURI string `settings:"BaseUri,required"`
	Token   string // Sent as a bearer token, if there is one.
}

func (*apiConfig) SectionName() string { return "IncidentApi" }

func (c *apiConfig) Validate() error {
	u, err := url.Parse(c.BaseURI)
	if err != nil || u.Host == "" || u.Scheme != "https" && (u.Scheme != "http" || !endpoint.IsLoopback(u.Hostname())) {
		return errors.New("BaseUri must be an https:// URL, or http:// on this machine")
	}
	return nil
}

type incident struct {
	ID        string `json:"Id"`
	Component string
	Severity  int // 1 is an outage; anything else is a degradation.
	Created   time.Time
	Mitigated time.Time `json:",omitzero"`
	Modified  time.Time
}

func (i incident) validate() error {
	if i.ID == "" || len(i.ID) > maxIDLength || i.Created.IsZero() || i.Modified.IsZero() {
		return fmt.Errorf("the incident %.40q needs created, modified and an id of 1 to %d bytes", i.ID, maxIDLength)
	}
	return nil
}

type incidentAPI struct {
	apiConfig
	client *http.Client
}

type page struct {
	Value    []incident
	NextLink string
}

// modifiedSince yields the incidents modified at or after since, or an error and then nothing.
func (a incidentAPI) modifiedSince(ctx context.Context, since time.Time) iter.Seq2[incident, error] {
	return func(yield func(incident, error) bool) {
		base, _ := url.Parse(a.BaseURI) // Validate has checked it.
		next, query := base.JoinPath("incidents"), base.Query()
		query.Set("modifiedSince", since.UTC().Format(time.RFC3339Nano))
		next.RawQuery = query.Encode()
		for range maxPages {
			p, err := a.get(ctx, next)
			if err != nil {
				yield(incident{}, err)
				return
			}
			for _, found := range p.Value {
				if !yield(found, nil) {
					return
				}
			}
			if p.NextLink == "" {
				return
			}
			next, err = next.Parse(p.NextLink)
			if err != nil || next.Scheme != base.Scheme || next.Host != base.Host {
				yield(incident{}, errors.New("nextLink leads away from BaseUri, where the token must not go"))
				return
			}
		}
		yield(incident{}, fmt.Errorf("there are more than %d pages", maxPages))
	}
}

func (a incidentAPI) get(ctx context.Context, u *url.URL) (p page, _ error) {
	ctx, cancel := context.WithTimeout(ctx, pageTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, u.String(), nil)
	if err != nil {
		return p, err
	}
	if a.Token != "" {
		request.Header.Set("Authorization", "Bearer "+a.Token)
	}
	response, err := a.client.Do(request)
	if err != nil {
		return p, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return p, fmt.Errorf("it answered %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	}
	if err := json.NewDecoder(io.LimitReader(response.Body, maxPageSize)).Decode(&p); err != nil {
		return p, fmt.Errorf("a page is not the JSON expected, of at most %d MiB: %w", maxPageSize>>20, err)
	}
	if p.Value == nil {
		return p, errors.New(`a page has no array "value"`)
	}
	return p, nil
}
