# Pontis's programs, library and a ZooKeeper, in one image. From the top of a checkout:
#   docker build --file conf/Dockerfile --tag pontis:0.1.0 .
#   docker run --rm pontis:0.1.0 pontis-demo --cluster
# For GPUs, add --build-arg SETUP=--cuda.
ARG BASE=debian:12-slim

FROM ${BASE} AS build
RUN apt-get -qq update && apt-get -qq install --no-install-recommends dpkg-dev file
WORKDIR /src
COPY . .
ARG SETUP=
RUN tools/setup.sh $SETUP && cd build && cpack \
    && mkdir /nvidia && find . \( -name 'libcublasLt.so.*' -o -name 'libnccl.so.*' \) -exec cp {} /nvidia \;

FROM ${BASE}
COPY --from=build /nvidia/ /usr/local/lib/
COPY --from=build /src/build/pontis_*.deb /tmp/
RUN apt-get -qq update \
    && DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends \
        /tmp/pontis_*.deb zookeeper libslf4j-java ca-certificates librdkafka1 \
    && rm -rf /tmp/pontis_*.deb /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home pontis
# A number, which Kubernetes's runAsNonRoot can check.
USER 10001
WORKDIR /home/pontis
CMD ["pontis-demo"]
