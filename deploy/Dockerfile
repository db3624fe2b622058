# From the top of a clone: docker build -f deploy/Dockerfile -t spate .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
RUN CGO_ENABLED=0 GOARCH=$TARGETARCH go build -trimpath -ldflags='-s -w' -o /spate ./cmd/spate

# Bolts in other languages need a shell. Add their interpreters here.
FROM debian:12-slim
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /spate /usr/local/bin/spate
COPY LICENSE NOTICE /usr/share/doc/spate/
RUN useradd --uid 7420 --create-home --home-dir /var/lib/spate spate
USER 7420
VOLUME /var/lib/spate
EXPOSE 7420/tcp 7420/udp
ENTRYPOINT ["spate"]
CMD ["node", "--dir", "/var/lib/spate/node"]
