# From the root of the checkout: docker build -f deploy/Dockerfile -t attache .
ARG ENVOY_VERSION=1.40.2

FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
ARG VERSION=devel
ENV CGO_ENABLED=0 GOARCH=$TARGETARCH
RUN make build controller VERSION=$VERSION && go build -o bin/demo-api ./examples/demo/api

# The example API of compose.yaml.
FROM scratch AS demo-api
COPY --from=build /src/bin/demo-api /demo-api
USER 65532:65532
ENTRYPOINT ["/demo-api"]

# On Envoy's own image, so that `run` finds Envoy beside it and a CA bundle in the usual place.
FROM envoyproxy/envoy:distroless-v${ENVOY_VERSION}
COPY --from=build /src/bin/attache /src/bin/attache-controller /usr/local/bin/
USER 65532:65532
EXPOSE 8080 9901 9902
ENTRYPOINT ["/usr/local/bin/attache"]
CMD ["run", "/etc/attache/tools.yaml", "--listen", "0.0.0.0:8080", "--admin", "0.0.0.0:9901", "--status", "0.0.0.0:9902"]
