package dashboard

import (
	"bytes"
	"context"
	"crypto/sha256"
	"embed"
	"encoding/hex"
	"html/template"
	"io/fs"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/operate"
)

//go:embed assets templates
var files embed.FS

// site is the parsed pages, and the version of the assets that they name.
type site struct {
	pages   map[string]*template.Template
	version string
}

func loadSite() (*site, error) {
	s := &site{pages: map[string]*template.Template{}}
	shared, err := template.New("layout.html").Funcs(templateFuncs()).
		ParseFS(files, "templates/layout.html", "templates/parts.html", "templates/scopes.html")
	if err != nil {
		return nil, err
	}
	digest := sha256.New()
	err = fs.WalkDir(files, ".", func(file string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := files.ReadFile(file)
		digest.Write(content)
		if name, isPage := strings.CutSuffix(entry.Name(), ".page.html"); isPage && err == nil {
			s.pages[name], err = template.Must(shared.Clone()).New(name).Parse(string(content))
		}
		return err
	})
	s.version = hex.EncodeToString(digest.Sum(nil)[:6])
	return s, err
}

func (s *site) serveAsset(w http.ResponseWriter, r *http.Request) {
	file := r.PathValue("file")
	// Not left to the mime package, which on Windows takes the registry's word.
	types := map[string]string{
		".css": "text/css; charset=utf-8", ".js": "text/javascript; charset=utf-8", ".svg": "image/svg+xml",
	}
	w.Header().Set("Content-Type", types[path.Ext(file)])
	if r.URL.Query().Get("v") == s.version {
		w.Header().Set("Cache-Control", "private, max-age=31536000, immutable")
	}
	http.ServeFileFS(w, r, files, "assets/"+file)
}

// render writes nothing if it fails.
func (s *site) render(w http.ResponseWriter, status int, f *frame) error {
	var page bytes.Buffer
	if err := s.pages[f.Name].ExecuteTemplate(&page, "layout.html", f); err != nil {
		return err
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	_, _ = page.WriteTo(w)
	return nil
}

// frame is what every page's template gets.
type frame struct {
	visitor
	Name, Title, Site, Prefix, Version string

	Root  string // The way up to the mount point. Only an error page can lie below it.
	Query url.Values
	Data  any

	Counts        queue.Counts
	Lag           time.Duration // How far the replica is behind, if that is much.
	Empty         bool
	OtherPrefixes []string // Set if Empty.
}

func (h *Handler) newFrame(r *http.Request, name, title string) *frame {
	return &frame{
		visitor: visitorOf(r), Name: name, Title: title, Site: h.cfg.Title, Prefix: h.queue.Prefix(), Version: h.site.version,
		Root: "./" + strings.Repeat("../", strings.Count(r.URL.Path, "/")-1), Query: r.URL.Query(),
	}
}

// counter is a view that has read the counts of all jobs, which is slow with thousands of streams.
type counter interface{ allCounts() queue.Counts }

func (h *Handler) addTotals(ctx context.Context, f *frame) (err error) {
	if view, ok := f.Data.(counter); ok {
		f.Counts = view.allCounts()
	} else {
		f.Counts, err = h.queue.Counts(ctx)
	}
	if err != nil {
		return err
	}
	f.Lag, err = operate.ReplicaLag(ctx, h.queue)
	if err != nil || total(f.Counts) > 0 {
		return err
	}
	current, err := h.queue.Primary().Counts(ctx) // A replica may lack the first jobs.
	if err != nil || total(current) > 0 {
		return err
	}
	prefixes, err := h.queue.Prefixes(ctx)
	f.Empty, f.OtherPrefixes = true, slices.DeleteFunc(prefixes, func(prefix string) bool { return prefix == f.Prefix })
	return err
}

// With returns this page's query from its first page on, with the given names and values in place.
func (f *frame) With(pairs ...any) url.Values { return fromFirstPage(f.Query, pairs) }

func fromFirstPage(from url.Values, pairs []any) url.Values {
	query := url.Values{}
	for name, values := range from {
		if name != "after" && values[0] != "" {
			query[name] = values
		}
	}
	return setPairs(query, pairs)
}
