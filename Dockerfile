FROM python:3.15-slim

COPY pyproject.toml README.md /source/
COPY esdupe /source/esdupe
COPY mappings /source/mappings
RUN pip install --no-cache-dir /source && rm -r /source

RUN useradd --create-home esdupe
USER esdupe
WORKDIR /home/esdupe
# Holds compiled kernels and exports. Created in the image so that a mounted volume inherits its owner.
RUN mkdir .cache
COPY examples examples

EXPOSE 8000
ENTRYPOINT ["esdupe"]
