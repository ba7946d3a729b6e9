ARG PYTHON_IMAGE=python:3.13-slim-bookworm

FROM ${PYTHON_IMAGE} AS build
WORKDIR /src
COPY LICENSE README.md pyproject.toml requirements.lock ./
COPY scheduler scheduler
# As constraints, the lock fixes each version but adds none of its test packages.
# What only `berth demo` needs is taken out again.
RUN python -m venv --without-pip /opt/berth \
 && pip --python /opt/berth/bin/python install --no-cache-dir --constraint requirements.lock . \
 && pip --python /opt/berth/bin/python uninstall --yes \
    cffi cryptography platformdirs py-rattler pycparser

FROM ${PYTHON_IMAGE}
COPY --from=build /opt/berth /opt/berth
# numpy's BLAS would start a thread for each core of the node, and Berth never calls it.
ENV PATH=/opt/berth/bin:$PATH \
    OPENBLAS_NUM_THREADS=1 \
    PYTHONUNBUFFERED=1
USER 65532:65532
EXPOSE 10251
ENTRYPOINT ["berth"]
CMD ["run", "--listen=:10251"]
