"""Runs inside the Java process."""

import json

from mihc_cli.shipped import shipped_folder

shells = []


def evaluate(code, variables):
    from paquo.java import GsonTools, JClass

    if not shells:
        shells.append(JClass("groovy.lang.GroovyShell")())
        shells[0].getClassLoader().addClasspath(str(shipped_folder("qupath_scripts")))
    gson = GsonTools.getInstance()
    script = shells[0].parse(code)
    script.setBinding(JClass("groovy.lang.Binding")(gson.fromJson(json.dumps(variables), JClass("java.util.Map"))))
    try:
        return json.loads(str(gson.toJson(script.run())))
    except JClass("java.lang.Throwable") as error:
        raise JClass("java.lang.RuntimeException")(error.stacktrace()[:1500]) from error
