"""Loads `qupath_scripts/mihc` inside the Java process. Compiling takes far longer than a merge, so it is kept."""

import hashlib
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from mihc_cli.files import replacing
from mihc_cli.shipped import shipped_folder

ENTRY_CLASSES = ("Annotations", "FileMerge")  # the compiler follows them to the rest


def class_loader() -> Any:
    from paquo.java import JClass

    sources = shipped_folder("qupath_scripts")
    loader = JClass("groovy.lang.GroovyClassLoader")()
    loader.addClasspath(str(sources))
    archive = user_cache_path("mihc") / f"groovy-{_build_key(sources)}.jar"
    with suppress(OSError):  # with no cache to write to, the loader compiles the sources
        if not zipfile.is_zipfile(archive):
            _compile(sources, loader, archive)
        loader.addClasspath(str(archive))
    return loader


def _build_key(sources: Path) -> str:
    """Compiled classes fit only the sources, QuPath, Groovy and Java that they were made with."""
    from paquo.java import JClass, System, qupath_version

    versions = qupath_version, JClass("groovy.lang.GroovySystem").getVersion(), System.getProperty("java.version")
    digest = hashlib.sha256(" ".join(map(str, versions)).encode())
    for path in sorted(sources.glob("mihc/*.groovy")):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


def _compile(sources: Path, loader: Any, archive: Path) -> None:
    from paquo.java import File, JClass

    with replacing(archive) as temporary, zipfile.ZipFile(temporary, "w") as jar:
        unit = JClass("org.codehaus.groovy.control.CompilationUnit")(loader)
        for name in ENTRY_CLASSES:
            unit.addSource(File(str(sources / "mihc" / f"{name}.groovy")))
        unit.compile(JClass("org.codehaus.groovy.control.Phases").CLASS_GENERATION)
        for compiled in unit.getClasses():
            jar.writestr(f"{str(compiled.getName()).replace('.', '/')}.class", bytes(compiled.getBytes()))
