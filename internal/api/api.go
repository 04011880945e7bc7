// Package api is the worker's HTTP API, and a client for it.
package api

import (
	"context"
	"encoding/json"
	"log/slog"
	"net/http"
	"reflect"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/spillway-queue/spillway/internal/decode"
	"github.com/spillway-queue/spillway/shaper"
)

const (
	// quick bounds an ordinary request, so that an outage gets its 503 soon.
	quick = 2 * time.Second
	// patient bounds a request that waits for a job, or goes through many.
	patient = time.Minute

	maxBody     = 2 << 20
	maxBulkBody = 8 << 20
	maxBulkJobs = 1000
	bodyTimeout = 20 * time.Second
)

// Config configures the handler.
type Config struct {
	Client *shaper.Client
	// Tokens is asked on each request, so that a reload can replace them.
	Tokens  func() Tokens
	Ready   func() error
	Metrics http.Handler
	// Dashboard serves the paths that nothing else does.
	Dashboard http.Handler
	Logger    *slog.Logger
}

type server struct {
	Config
	api huma.API
}

// New returns the handler of everything that the worker serves.
func New(config Config) http.Handler {
	mux := http.NewServeMux()
	s := &server{Config: config, api: humago.New(mux, openAPI())}
	s.jobRoutes()
	s.queueRoutes()
	s.tenantRoutes()
	s.batchRoutes()

	mux.Handle("GET /metrics", s.only(watchers, config.Metrics))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("ok\n")) })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if config.Ready() != nil {
			newProblem(http.StatusServiceUnavailable, "the worker is starting, stopping, or cut off from Redis").write(w)
			return
		}
		_, _ = w.Write([]byte("ok\n"))
	})
	mux.HandleFunc("/v1/", func(w http.ResponseWriter, r *http.Request) {
		newProblem(http.StatusNotFound, "there is no route "+r.Method+" "+r.URL.EscapedPath()+"; /openapi.json lists them").write(w)
	})
	mux.Handle("/", config.Dashboard)
	return s.guard(mux)
}

func openAPI() huma.Config {
	config := huma.DefaultConfig("Spillway", "1")
	config.DocsPath, config.SchemasPath, config.CreateHooks = "", "", nil // huma's docs page comes from a CDN
	config.RejectUnknownQueryParameters = true
	config.Components.SecuritySchemes = map[string]*huma.SecurityScheme{"token": {Type: "http", Scheme: "bearer"}}
	config.Security = []map[string][]string{{"token": {}}}

	type quota shaper.Quota // its long form
	config.Components.Schemas.RegisterTypeAlias(reflect.TypeFor[shaper.Quota](), reflect.TypeFor[quota]())
	config.Components.Schemas.RegisterTypeAlias(reflect.TypeFor[time.Duration](), reflect.TypeFor[string]())
	return config
}

// route describes one operation.
type route struct {
	id, pattern, summary string
	// access is the least that a token must be allowed.
	access access
	// body is a value of the type that the request's body has, if it has one.
	body    any
	maxBody int64
	// slow routes get a minute, once Redis has shown that it answers.
	slow bool
}

// reply is a response with a body.
type reply[T any] struct {
	Body T
}

func answer[T any](body T, err error) (*reply[T], error) {
	return &reply[T]{body}, err
}

// register adds a route. The handler runs only for a caller that may use it, under
// a deadline, and its errors become problem documents.
func register[I request, O any](s *server, r route, handler func(context.Context, Token, *I) (*O, error)) {
	method, path, _ := strings.Cut(r.pattern, " ")
	op := huma.Operation{
		OperationID: r.id, Method: method, Path: "/v1/queues" + path, Summary: r.summary, Description: "For " + r.access.String() + ".",
		MaxBodyBytes: max(maxBody, r.maxBody), BodyReadTimeout: bodyTimeout,
		Middlewares: huma.Middlewares{func(ctx huma.Context, next func(huma.Context)) {
			request, w := humago.Unwrap(ctx)
			s.only(r.access, http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
				next(huma.WithContext(ctx, request.Context()))
			})).ServeHTTP(w, request)
		}},
	}
	huma.Register(s.api, op, func(ctx context.Context, in *I) (out *O, err error) {
		caller := callerOf(ctx)
		call, cancel := context.WithTimeout(ctx, quick)
		defer cancel()
		if r.slow {
			_, err = s.Client.DefaultType(call, (*in).queueName())
			call, cancel = context.WithTimeout(ctx, patient+quick)
			defer cancel()
		}
		if err == nil {
			out, err = handler(call, caller, in)
		}
		if err != nil {
			return nil, s.explain(caller, err).withHeaders()
		}
		return out, nil
	})
	if r.body != nil {
		s.describeBody(op, r.body)
	}
}

// describeBody documents a body that the handler decodes itself, so that the API
// accepts the same forms, and words its errors the same way, as a job file.
func (s *server) describeBody(op huma.Operation, body any) {
	spec := s.api.OpenAPI()
	item := spec.Paths[op.Path]
	added := map[string]*huma.Operation{http.MethodPost: item.Post, http.MethodPut: item.Put, http.MethodPatch: item.Patch}[op.Method]
	added.RequestBody.Content = map[string]*huma.MediaType{
		"application/json": {Schema: spec.Components.Schemas.Schema(reflect.TypeOf(body), true, "")},
	}
}

func decodeBody(body []byte, into any) error {
	err := decode.Strict(body, into)
	if err != nil && !json.Valid(body) {
		return newProblem(http.StatusBadRequest, "the body "+err.Error())
	}
	return decode.Invalid(err)
}
