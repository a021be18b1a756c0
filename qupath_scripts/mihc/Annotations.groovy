package mihc

import com.google.gson.JsonArray
import com.google.gson.JsonObject
import com.google.gson.JsonParser
import groovy.transform.CompileStatic
import qupath.lib.io.GsonTools
import qupath.lib.objects.PathObject

/** Annotations and TMA cores as QuPath's own GeoJSON, plus the id of each one's parent. */
@CompileStatic
class Annotations {
    static JsonArray toJson(Collection<PathObject> objects) {
        JsonArray features = new JsonArray()
        for (PathObject object : objects) {
            if (!object.isAnnotation() && !object.isTMACore())
                continue
            JsonObject feature = JsonParser.parseString(GsonTools.instance.toJson(object, PathObject)).asJsonObject
            if (object.parent != null && !object.parent.isRootObject())
                feature.getAsJsonObject('properties').addProperty('parentId', object.parent.getID().toString())
            features.add(feature)
        }
        return features
    }
}
