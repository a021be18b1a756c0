package mihc

import javafx.application.Platform
import javafx.scene.control.ButtonType
import javafx.scene.control.Dialog
import javafx.scene.control.ProgressBar
import javafx.scene.control.TextArea
import javafx.scene.layout.Priority
import javafx.scene.layout.VBox
import javafx.stage.Modality
import qupath.fx.dialogs.Dialogs
import qupath.lib.gui.QuPathGUI
import qupath.lib.images.ImageData
import qupath.lib.objects.classes.PathClass

import java.nio.file.Files
import java.util.concurrent.Callable
import java.util.concurrent.ExecutionException
import java.util.concurrent.FutureTask

/** Extensions > mihc: the commands, with a window for progress. Everything that needs QuPath's GUI is in this file. */
class Menu extends Host {
    private static final String FROM_DOTS = 'Work it out from my dots'
    private static final Map<String, String> COMMANDS = [
            'Prefill'           : 'prefill',
            'Mark reviewed'     : 'markReviewed',
            'Train'             : 'train',
            'Annotate selection': 'annotateSelection',
            'Annotate image'    : 'annotateImage',
            'Annotate project'  : 'annotateProject',
            'Import results'    : 'importResults',
            'Report'            : 'report',
    ]

    QuPathGUI gui
    List<String> options = []

    static void install(String executable, List<String> panels) {
        QuPathGUI gui = QuPathGUI.getInstance()
        COMMANDS.each { String title, String command ->
            gui.installCommand('Extensions>mihc>' + title, {
                def menu = new Menu(gui: gui, project: gui.project, current: gui.imageData)
                if (command in ['markReviewed', 'importResults', 'report'] || menu.choosePanel(panels))
                    menu.start(title, command, new Bridge(executable: executable, host: menu, options: menu.options))
            } as Runnable)
        }
    }

    /** A panel is never assumed, so ask until the project has one. Return false if the user cancels. */
    boolean choosePanel(List<String> panels) {
        if (project?.path == null || Files.exists(project.path.resolveSibling('mihc').resolve('panel.toml')))
            return true
        String choice = Dialogs.showChoiceDialog('mihc', 'Which stains are on these slides?', [FROM_DOTS] + panels, FROM_DOTS)
        options = choice in panels ? ['--panel', choice] : []
        return choice != null
    }

    void start(String title, String command, Bridge bridge) {
        def bar = new ProgressBar(maxWidth: Double.MAX_VALUE, minHeight: ProgressBar.USE_PREF_SIZE)
        def text = new TextArea(editable: false, wrapText: true, prefColumnCount: 80, prefRowCount: 16, style: '-fx-font-family: monospace')
        VBox.setVgrow(text, Priority.ALWAYS)
        def window = new Dialog(title: 'mihc: ' + title, headerText: 'Starting', resizable: true)
        window.initOwner(gui.stage)
        window.initModality(Modality.NONE)
        window.dialogPane.content = new VBox(8, bar, text)
        window.dialogPane.buttonTypes.setAll(ButtonType.CANCEL)

        log = { String line ->
            def progress = line =~ /^(.*): (\d+)%$/
            Platform.runLater {
                if (progress.matches()) {
                    window.headerText = progress.group(1)
                    bar.progress = progress.group(2).toInteger() / 100d
                } else {
                    text.appendText(line + '\n')
                }
            }
        }
        Thread worker = Thread.startDaemon('mihc') {
            try {
                bridge."$command"()
                Platform.runLater {
                    window.headerText = 'Finished'
                    bar.progress = 1
                    window.dialogPane.buttonTypes.setAll(ButtonType.CLOSE)
                }
            } catch (Throwable error) {
                Platform.runLater {
                    if (command == 'markReviewed' || window.showing) {
                        window.close()
                        Dialogs.showErrorMessage('mihc', error instanceof MihcException ? error.message : error.toString())
                    }
                }
            }
        }
        window.onHidden = { worker.interrupt() }
        // Marking is instant and shows in the viewer, and is done many times over.
        if (command != 'markReviewed')
            window.show()
    }

    @Override
    List<ImageData> images() {
        return gui.allViewers*.imageData
    }

    @Override
    Object onUiThread(Closure work) {
        def task = new FutureTask(work as Callable)
        Platform.runLater(task)
        try {
            return task.get()
        } catch (ExecutionException error) {
            throw error.cause
        }
    }

    @Override
    void addClasses(List<PathClass> classes) {
        // The user may have opened another project meanwhile.
        if (gui.project?.path == project.path)
            gui.availablePathClasses.addAll(classes - gui.availablePathClasses)
    }
}
