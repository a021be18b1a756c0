// Written by `mihc install-scripts`. Run that again if mihc has moved.
def loader = new GroovyClassLoader(getClass().classLoader)
loader.addClasspath($library)
$call
