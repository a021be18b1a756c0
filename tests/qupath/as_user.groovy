import qupath.lib.io.GsonTools
import qupath.lib.objects.*
import qupath.lib.objects.classes.PathClass
import qupath.lib.projects.ProjectIO
import qupath.lib.regions.ImagePlane
import qupath.lib.roi.ROIs
import qupath.lib.scripting.QP

import javax.script.ScriptEngineManager
import javax.script.ScriptContext
import java.awt.image.BufferedImage

project = ProjectIO.loadProject(new File(path), BufferedImage)
entry = project.imageList[index as int]
image = entry.readImageData()
hierarchy = image.hierarchy
plane = ImagePlane.defaultPlane

at = { x, y -> hierarchy.detectionObjects.find { Math.hypot(it.getROI().centroidX - x, it.getROI().centroidY - y) < 1 } }
named = { name -> hierarchy.annotationObjects.find { it.name == name } }
ofClass = { name -> hierarchy.annotationObjects.findAll { it.pathClass?.toString() == name } }
annotate = { roi, name ->
    def annotation = PathObjects.createAnnotationObject(roi, PathClass.fromString(name))
    hierarchy.addObject(annotation)
    annotation
}
features = {
    hierarchy.getFlattenedObjectList(null).findAll { !it.isRootObject() }.collect {
        def feature = com.google.gson.JsonParser.parseString(GsonTools.instance.toJson(it, PathObject))
        if (!it.parent.isRootObject())
            feature.get('properties').addProperty('parentId', it.parent.getID().toString())
        feature
    }
}
// Gives a script what QuPath's script editor and command line give it, and returns what it printed.
runScript = { String file, List arguments = [], boolean last = true ->
    def engine = new ScriptEngineManager().getEngineByName('groovy')
    def output = new StringWriter()
    engine.context.writer = output
    engine.context.setAttribute('args', arguments as String[], ScriptContext.ENGINE_SCOPE)
    engine.context.setAttribute('qupath.script.batchLast', last, ScriptContext.ENGINE_SCOPE)
    QP.setBatchProjectAndImage(project, image)
    try {
        engine.eval(new File(project.path.parent.toFile(), "scripts/mihc_${file}.groovy").text)
    } catch (Exception error) {
        while (error.cause && error.class.simpleName != 'MihcException')
            error = error.cause
        output << "Thrown ${error.class.simpleName}: $error.message"
    } finally {
        QP.resetBatchProjectAndImage()
    }
    output.toString()
}

def result = {
    /* code */
}()
if (save)
    entry.saveImageData(image)
return result instanceof PathObject ? null : result
