package mihc

import com.google.gson.JsonObject
import qupath.lib.images.ImageData
import qupath.lib.images.servers.ImageServerBuilder.ServerBuilder
import qupath.lib.io.GsonTools
import qupath.lib.objects.PathObjects
import qupath.lib.objects.classes.PathClass
import qupath.lib.projects.Project
import qupath.lib.scripting.QP

import java.nio.file.Files
import java.nio.file.Path

/** Runs the mihc command on what is on screen, and imports what it makes. Interrupting the thread cancels. */
class Bridge {
    private static final int SCREEN_VERSION = 1
    private static final String SELECTION_CLASS = 'mihc selection'
    private static final List<String> PROJECT_COMMANDS = ['train', 'prefill', 'annotateProject', 'importResults', 'report']

    String executable
    Host host
    /** Passed on to `mihc train`, `mihc annotate` and `mihc report`. */
    List<String> options = []

    /** The entry point of the installed scripts. Under Run for project, a project-wide command runs once. */
    static void runScript(Script script, String command, String executable) {
        if (command in PROJECT_COMMANDS && !script.getProperty('qupath.script.batchLast'))
            return
        def host = new Host(project: QP.getProject(), current: QP.getCurrentImageData(), log: { script.println(it) })
        new Bridge(executable: executable, host: host, options: script.getProperty('args') as List ?: [])."$command"()
    }

    void train() { launch(['train'] + options) }

    void prefill() { launch(['annotate', '--prefill'] + options) }

    void annotateProject() { launch(['annotate'] + options) }

    void annotateImage() { launch(['annotate'] + options, openImage()) }

    void annotateSelection() {
        List outlines = host.onUiThread {
            openImage().hierarchy.selectionModel.selectedObjects
                    .findAll { (it.isAnnotation() || it.isTMACore()) && it.getROI().isArea() }*.getROI()
        }
        if (!outlines)
            throw new MihcException('Select one or more areas or TMA cores first.')
        def selection = outlines.collect { PathObjects.createAnnotationObject(it, PathClass.fromString(SELECTION_CLASS)) }
        launch(['annotate', '--within', SELECTION_CLASS] + options, host.current, selection)
    }

    void importResults() { launch(['sync']) }

    /** The page opens in the browser, unless the script was given arguments. */
    void report() { launch(['report'] + (options ?: ['--open'])) }

    void markReviewed() {
        int count = host.onUiThread { Drafts.markReviewed(openImage().hierarchy) }
        host.log.call("Marked $count drafted region${count == 1 ? '' : 's'} as reviewed.")
    }

    private Project getProject() {
        if (host.project?.path == null)
            throw new MihcException('Open a project first.')
        return host.project
    }

    private List<ImageData> openImages() {
        return host.images().findAll { it != null && project.getEntry(it) != null }
    }

    private ImageData openImage() {
        if (host.current == null || project.getEntry(host.current) == null)
            throw new MihcException('Open an image of the project first.')
        return host.current
    }

    private String entryId(ImageData image) {
        return project.getEntry(image).getID()
    }

    private void launch(List<String> arguments, ImageData only = null, List extraAnnotations = []) {
        List<String> command = [executable, *arguments, project.path.toAbsolutePath()]*.toString()
        Path folder = Files.createTempDirectory('mihc')
        try {
            Path importList = Files.createFile(folder.resolve('import.txt'))
            JsonObject screen = host.onUiThread { describeScreen(importList, only, extraAnnotations, arguments[0] == 'report') }
            String error = execute(command, Files.writeString(folder.resolve('screen.json'), screen.toString()))
            // One bad slide makes the command fail, and the others' results are still good.
            importAll(Files.readAllLines(importList).collect { Path.of(it) }, error ? [error] : [])
        } finally {
            folder.toFile().deleteDir()
        }
    }

    private JsonObject describeScreen(Path importList, ImageData only, List extraAnnotations, boolean withCopies) {
        def images = openImages().collectEntries { ImageData image ->
            def objects = image.hierarchy.getFlattenedObjectList(null) + (image.is(only) ? extraAnnotations : [])
            Path copy = importList.resolveSibling(entryId(image) + '.qpdata')
            if (withCopies)
                DataFile.write(image, copy)
            [entryId(image), [
                    imageType    : image.imageType.name(),
                    serverBuilder: GsonTools.instance.toJsonTree(image.server.builder, ServerBuilder),
                    annotations  : Annotations.toJson(objects),
                    rootMetadata : new HashMap(image.hierarchy.rootObject.metadata),
                    tags         : CellId.tagsOf(objects),
                    copy         : withCopies ? copy.toString() : null,
            ]]
        }
        return GsonTools.instance.toJsonTree(
                [version: SCREEN_VERSION, importList: importList.toString(), only: only ? entryId(only) : null, images: images]
        ).asJsonObject
    }

    /** Return the command's error, or null. */
    private String execute(List<String> command, Path screen) {
        def builder = new ProcessBuilder(command).redirectErrorStream(true)
        builder.environment().putAll(MIHC_QUPATH_SCREEN: screen.toString(), PYTHONIOENCODING: 'utf-8', PYTHONUNBUFFERED: '1')
        Process process
        try {
            process = builder.start()
        } catch (IOException error) {
            throw new MihcException("$executable could not be started. Run `mihc install-scripts` again.", error)
        }
        try {
            List<String> lines = [].asSynchronized()
            // Reading cannot be interrupted, so it has its own thread and this one only waits.
            Thread reader = Thread.startDaemon {
                process.inputStream.eachLine('UTF-8') { String line ->
                    lines << line
                    host.log.call(line)
                }
            }
            int status = process.waitFor()
            reader.join()
            if (status == 0)
                return null
            return (lines.findAll { it =~ /^(Error|Failed): / } ?: ["mihc stopped with status $status.", *lines.takeRight(3)]).join('\n')
        } finally {
            process.toHandle().destroy()
        }
    }

    /** Each folder of results is named by its entry's id. */
    private void importAll(List<Path> folders, List<String> problems) {
        for (entry in project.imageList) {
            Path results = folders.find { it.fileName.toString() == entry.getID() }
            if (results == null)
                continue
            if (Thread.interrupted())
                throw new InterruptedException()
            try {
                Report report = importInto(entry, results)
                host.onUiThread { host.addClasses(report.classes.collect { name, color -> PathClass.fromString(name, color) }) }
                if (report.remarks)
                    host.log.call("$entry.imageName: ${report.remarks.join(', ')}")
            } catch (MihcException error) {
                problems << error.message
            }
        }
        if (problems)
            throw new MihcException(problems.join('\n'))
    }

    private Report importInto(entry, Path results) {
        ImageData image = host.onUiThread { openImages().find { entryId(it) == entry.getID() } }
        if (image == null)
            return new FileMerge(new DataFile(entry.entryPath.resolve('data.qpdata'), entry.serverBuilder), results).run()
        def waiting = new Import(image, results)
        return host.onUiThread { waiting.apply() }
    }
}
