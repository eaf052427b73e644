FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=devel
RUN go build -trimpath -tags netgo,osusergo -o /out/asapd \
    -ldflags "-s -w -X main.release=$VERSION -linkmode external -extldflags -static" ./cmd/asapd \
    && mkdir /out/data /out/tmp

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build --chown=65534:65534 /out/ /
USER 65534:65534
EXPOSE 9095
ENTRYPOINT ["/asapd"]
CMD ["--help"]
