FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY . .
ARG TARGETOS TARGETARCH
# The build fetches only what it links. In a workspace, `go mod download` would fetch the whole module graph.
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
    CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH \
    go build -trimpath -ldflags='-s -w' -o /out/duetime ./cmd/duetime
RUN mkdir -p /out/data

# The program carries its own time zones; it needs only the roots for HTTPS.
FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/duetime /usr/local/bin/duetime
COPY --from=build --chown=65532:65532 /out/data /var/lib/duetime
USER 65532:65532
# A private database would be lost with the container, so DATABASE_URL is required.
ENV PATH=/usr/local/bin \
    DUETIME_DATA_DIR=/var/lib/duetime \
    DUETIME_LISTEN=0.0.0.0:8080 \
    DUETIME_NO_LOCAL_DATABASE=true
EXPOSE 8080
ENTRYPOINT ["duetime"]
CMD ["serve"]
