# fdb-admin links against this libfdb_c, and at run time loads whichever one matches the cluster.
FROM foundationdb/fdb-kubernetes-monitor:7.3.79 AS foundationdb

FROM rust:1.95-bookworm AS build
RUN apt-get update && apt-get install -y --no-install-recommends libclang-dev && rm -rf /var/lib/apt/lists/*
COPY --from=foundationdb /usr/lib/libfdb_c.so /opt/foundationdb/libfdb_c.so
WORKDIR /source
COPY . .
RUN hack/build --release --client-library /opt/foundationdb /out

FROM debian:bookworm-slim
COPY --from=build /out/ /usr/local/bin/
USER 4059:4059
ENTRYPOINT ["/usr/local/bin/fdb-operator"]
