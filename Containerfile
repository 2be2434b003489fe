# The image of `seatrial watch`, for the setting seatrial:watch.image. See docs/monitoring.md.
ARG BASE=docker.io/library/python:3.13-slim

FROM ${BASE} AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md Pulumi.yaml __main__.py ./
COPY core core
COPY checks checks
COPY cli cli
COPY components components
COPY lab lab
COPY stacks stacks
RUN python -m venv /opt/seatrial && /opt/seatrial/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM ${BASE}
COPY --from=build /opt/seatrial /opt/seatrial
ENV PATH=/opt/seatrial/bin:$PATH HOME=/tmp
USER 65532:65532
ENTRYPOINT ["seatrial"]
CMD ["watch"]
