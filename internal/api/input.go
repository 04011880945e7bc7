package api

import "github.com/danielgtaylor/huma/v2"

// The inputs that routes share. Those that others embed are exported for huma,
// which would skip them.

// request is what every input embeds.
type request interface {
	queueName() string
}

// inQueue is the input of a route under /v1/queues/{queue}.
type inQueue struct {
	Queue string `path:"queue"`
}

func (in inQueue) queueName() string { return in.Queue }

// Named is the input of a route whose path names a job, a tenant or a batch.
type Named struct {
	Queue string `path:"queue"`
	Name  string `path:"name"`
	Exact string `doc:"The name, if the path has - in its place. A path cannot hold the names \"\", . and .. or /." query:"name"`
}

func (in Named) queueName() string { return in.Queue }

// Resolve implements huma.Resolver.
func (in *Named) Resolve(ctx huma.Context) []error {
	if address := ctx.URL(); in.Name == "-" && address.Query().Has("name") {
		in.Name = in.Exact
	}
	return nil
}

// ByTenant is the input of a route that can be narrowed to one tenant.
type ByTenant struct {
	Queue  string `path:"queue"`
	Tenant string `doc:"Given but empty, it means the jobs that have none." query:"tenant"`
	given  bool
}

func (in ByTenant) queueName() string { return in.Queue }

// Resolve implements huma.Resolver.
func (in *ByTenant) Resolve(ctx huma.Context) []error {
	address := ctx.URL()
	in.given = address.Query().Has("tenant")
	return nil
}

// tenantFor returns nil for all tenants.
func (in ByTenant) tenantFor(caller Token) (*string, error) {
	switch {
	case in.given && !caller.seesTenant(in.Tenant):
		return nil, errOtherTenant()
	case in.given:
		return &in.Tenant, nil
	case caller.Tenant != "":
		return &caller.Tenant, nil
	}
	return nil, nil
}
