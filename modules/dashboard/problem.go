package dashboard

import (
	"encoding/json"
	"net/http"
)

// problem is an error that is fit to show, with its status.
type problem struct {
	status int
	text   string
}

func (p *problem) Error() string { return p.text }

func (p *problem) write(w http.ResponseWriter) {
	writeJSON(w, p.status, map[string]string{"error": p.text})
}

func writeJSON(w http.ResponseWriter, status int, value any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value)
}
