# Both commands, static and without root. From the top of the repository:
#
#   docker build -f deploy/Dockerfile -t spillway .
ARG GO_IMAGE=golang:1.26
ARG BASE_IMAGE=scratch

FROM ${GO_IMAGE} AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=dev
RUN CGO_ENABLED=0 go build -trimpath -o /out/usr/local/bin/ \
      -ldflags "-s -X github.com/spillway-queue/spillway/internal/cli.version=${VERSION}" ./cmd/... \
    && mkdir -m 1777 /out/tmp

# The time zones are inside the commands.
FROM ${BASE_IMAGE}
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out /
USER 65532:65532
EXPOSE 7480
ENTRYPOINT ["/usr/local/bin/worker"]
