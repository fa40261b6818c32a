FROM debian:12 AS build
WORKDIR /src
COPY scripts/install-packages scripts/
RUN scripts/install-packages build && scripts/install-packages package
COPY . .
RUN make package

FROM debian:12-slim
COPY --from=build /src/build/berth_*.deb /tmp/
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates /tmp/berth_*.deb \
    && rm -rf /tmp/*.deb /var/lib/apt/lists/* && install -d -o 65532 -g 65532 /var/lib/berth
USER 65532:65532
WORKDIR /var/lib/berth
ENTRYPOINT ["/usr/bin/berth"]
