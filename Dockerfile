# Builds one program of this repository: docker build -t filehash .
# For another, add --build-arg PACKAGE=./jobs/orders, or ./cmd/jobmill. In a module of your own, it is ".".
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
ARG PACKAGE=./jobs/filehash
ARG TARGETOS TARGETARCH
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
    CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath -ldflags "-s -w" -o /out/job "$PACKAGE" && \
    mkdir /out/state

# This base has root certificates and no shell.
FROM gcr.io/distroless/static-debian12:nonroot
COPY --from=build /out/job /job
COPY --from=build --chown=65532:65532 /out/state /state
USER 65532:65532
WORKDIR /state
# In this form the job is process 1, and gets SIGTERM itself.
ENTRYPOINT ["/job"]
